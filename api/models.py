"""Chooses the kind of `Model` that a source needs, and compiles it."""

from __future__ import annotations

from contextlib import suppress
from functools import cache, partial

from ..driver.options import Progress
from ..driver.registry import find_target
from ..errors import Error, InputError, ModelError
from ..frontend.bindings import Bindings
from ..frontend.model_file import ModelFile
from ..frontend.surgery import with_outputs
from ..runtime.artifact import Artifact
from ..runtime.model import CompiledModel, Model
from ..runtime.signature import require_carried_names, require_carried_types
from .artifacts import build_from
from .fallback.model import PartitionedModel
from .fallback.partition import partition
from .fallback.support import FALLBACK_ADVICE, unsupported_nodes
from .modules import ModelSource, is_text, read_source
from .settings import Settings
from .snapshot import Snapshot
from .variants import compile_with_variants


def compile_model(
    model: ModelSource, settings: Settings, progress: Progress
) -> tuple[Model, Artifact | None]:
    """Also returns the artifact, if there is just one and it depends on no other file."""
    find_target(settings.target)
    compiled, artifact = _compile(model, settings, progress)
    require_carried_types(compiled.carry, compiled.inputs, compiled.outputs)
    return compiled, artifact


def _compile(
    model: ModelSource, settings: Settings, progress: Progress
) -> tuple[Model, Artifact | None]:
    if is_text(model):
        if settings.fallback:
            raise InputError(f"the fallback needs the .onnx file, not {model}")
        if settings.outputs:
            raise InputError(f"the outputs of {model} are settled; choose them from the .onnx file")
        artifact = build_from(read_source(model), settings, progress, Bindings())
        return CompiledModel(artifact, settings.threads, settings.device), None
    original = ModelFile.open(model)
    source = with_outputs(original, settings.outputs)
    graph = source.proto.graph
    ports = ([value.name for value in values] for values in (graph.input, graph.output))
    require_carried_names(settings.carry.items(), *ports)
    snapshot = cache(partial(Snapshot.of, original))
    if settings.fallback and (parts := partition(source, settings)):
        return PartitionedModel(source, snapshot(), settings, parts, progress), None
    try:
        compiled = compile_with_variants(original, snapshot, settings, progress)
    except ModelError as error:
        with suppress(Error):
            if unsupported_nodes(source):
                error.args = (f"{error}\n{FALLBACK_ADVICE}",)
        raise
    if isinstance(compiled, CompiledModel) and not source.external_files():
        return compiled, compiled.artifact
    return compiled, None
