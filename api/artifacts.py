"""Compiles one variant of a model to an artifact."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects.levels import Level
from ..dialects.text import Source
from ..driver.compiler import generate, pack_weights, passes_for
from ..driver.garbage import free_garbage, paused_garbage_collection
from ..driver.options import Progress, no_progress
from ..driver.stages import with_reproducer
from ..errors import InternalError, ModelError, ScheduleError, blaming
from ..evaluator.faults import NeedsValuesError
from ..frontend.bindings import Bindings
from ..frontend.declaration import declaration_of
from ..frontend.model_file import ModelFile
from ..frontend.signature import InputTypes
from ..frontend.surgery import with_outputs
from ..runtime.artifact import Artifact
from ..runtime.declaration import Axis
from .modules import ModelSource, explaining, open_with
from .settings import Settings

T = TypeVar("T")


def compile_variant(
    source: ModelFile, settings: Settings, bindings: Bindings, progress: Progress = no_progress
) -> Artifact:
    source = with_outputs(source, settings.outputs)
    compile = partial(build_from, source, settings, progress)
    artifact, shared_axes = with_names_if_possible(compile, source, settings, bindings)
    return replace(artifact, declaration=declaration_of(source.proto, shared_axes))


def with_names_if_possible(
    compile: Callable[[Bindings], T], source: ModelSource, settings: Settings, bindings: Bindings
) -> tuple[T, Sequence[Sequence[Axis]]]:
    """Compile the variant in which axes of one name are equal, and also return those axes.

    If the graph contradicts its own names, it is the general variant, and there are none.
    """
    if not isinstance(source, ModelFile):
        return compile(bindings), []
    bindings = bindings.also_replacing(settings.carry.values())
    with blaming("import"):
        types = InputTypes(source.proto.graph, settings.dims or {}, settings.shapes or {}, bindings)
    try:
        return compile(bindings), types.shared_axes
    except ModelError as error:
        if not types.shared_axes or isinstance(error, NeedsValuesError | ScheduleError):
            raise
        try:
            return compile(replace(bindings, general=True)), []
        except NeedsValuesError:
            raise
        except ModelError:
            raise error from None


def build_from(
    source: ModelFile | Source, settings: Settings, progress: Progress, bindings: Bindings
) -> Artifact:
    def open() -> ModuleOp:
        return open_with(source, settings, bindings)

    def reopen() -> tuple[ModuleOp, list[ModulePass]]:
        module = open()
        return module, passes_for(Level.LOOPS, module, settings.options)

    with paused_garbage_collection():
        module = open()
        if isinstance(source, Source):
            source.name_nests(module)
        try:
            with explaining(source):
                assembly = generate(module, progress, settings.options)
            del module
            free_garbage()
            artifact = pack_weights(assembly, progress)
        except InternalError as error:
            raise with_reproducer(error, reopen) from error
        free_garbage()
        return artifact
