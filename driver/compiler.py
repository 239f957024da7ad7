"""From a model, or from IR at any level, to a `Model`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects.module import functions, main_function, set_target
from ..dialects.onnx.ops import is_at_onnx_level
from ..dialects.text import Source, read_text
from ..errors import Error, InputError, InternalError, ModelError, blaming
from ..files import StrPath
from ..frontend.importer import Bindings, import_model
from ..frontend.model_file import ModelFile
from ..frontend.surgery import with_outputs
from ..runtime.artifact import Artifact
from ..runtime.model import Model
from ..target import parse_target
from .assembly import assemble
from .descriptions import describe_kernels
from .fallback import PartitionedModel
from .llvm import start_worker
from .objects import compile_functions, name_kernels_by_content
from .partition import partition
from .pipelines import parse_passes, paused_garbage_collection, run_passes, without
from .settings import Progress, Settings, no_progress
from .stages import dump_stages, with_reproducer
from .support import FALLBACK_ADVICE, unsupported_nodes
from .variants import compile_with_variants

if TYPE_CHECKING:
    import onnx

ModelSource: TypeAlias = "StrPath | bytes | onnx.ModelProto | ModelFile"

DEFAULTS = Settings()

# The levels in order, each with the passes that reach it from the one before.
LEVELS = {
    "onnx": "infer-shapes",
    "linalg": "onnx-to-linalg",
    "kernels": "linalg-to-kernels",
    "loops": "kernels-to-loops",
}


def compile_model(model: ModelSource, settings: Settings, progress: Progress) -> tuple[Model, bool]:
    """Also returns whether the model has one artifact, which depends on no other file."""

    def finish(source: ModelSource, bindings: Bindings | None = None) -> Model:
        def reopen() -> tuple[ModuleOp, list[ModulePass]]:
            module = open_module(source, settings.target, settings.dims, settings.shapes, bindings)
            return module, passes_to("loops", module, settings)

        module, _ = reopen()
        try:
            if settings.dump_dir:
                dump_stages(*reopen(), settings.dump_dir)
            artifact = build(
                module, progress if bindings in (None, Bindings()) else no_progress, settings
            )
        except InternalError as error:
            raise with_reproducer(error, reopen) from error
        return Model(artifact, settings.threads, settings.device)

    if _is_text(model):
        if settings.fallback:
            raise InputError(f"the fallback needs the .onnx file, not {model}")
        if settings.outputs:
            raise InputError(f"the outputs of {model} are settled; choose them from the .onnx file")
        return finish(model), False
    source = ModelFile.open(model)
    source = with_outputs(source, settings.outputs) if settings.outputs else source
    if settings.fallback and (parts := partition(source, settings)):

        def compile_part(part: onnx.ModelProto, settings: Settings) -> Model:
            return compile_model(part, settings, progress)[0]

        return PartitionedModel(source, settings, parts, compile_part), False
    try:
        compiled = compile_with_variants(source, partial(finish, source), settings)
    except ModelError as error:
        with suppress(Error):
            if unsupported_nodes(source):
                error.args = (f"{error}\n{FALLBACK_ADVICE}",)
        raise
    return compiled, type(compiled) is Model and not source.external_files()


def _is_text(model: object) -> TypeGuard[StrPath]:
    return isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".mlir"


def open_module(
    model: ModelSource,
    target: str = "cpu",
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    bindings: Bindings | None = None,
) -> ModuleOp:
    """IR that already names a target keeps it, unless another than "cpu" is asked for."""
    parse_target(target)
    with paused_garbage_collection(), blaming("import"):
        if _is_text(model):
            if dims or shapes:
                raise InputError(f"the sizes of {model} are settled; fix them when importing")
            module = Source(read_text(model), str(model)).parse()
        else:
            module = import_model(ModelFile.open(model), dims, shapes, bindings)
    if target != "cpu":
        set_target(module, target)
    return module


def passes_to(level: str, module: ModuleOp, settings: Settings) -> list[ModulePass]:
    """Passes below the onnx level leave IR alone that is already past them."""
    levels = list(LEVELS)[: list(LEVELS).index(level) + 1]
    if not any(is_at_onnx_level(function.body.block) for function in functions(module)):
        levels = levels[2:]
    elif len(levels) > 1:
        levels = levels[1:]
    return without([one for name in levels for one in parse_passes(LEVELS[name])], settings.disable)


def lower_to(
    level: str, module: ModuleOp, progress: Progress = no_progress, settings: Settings = DEFAULTS
) -> None:
    passes = passes_to(level, module, settings)
    with paused_garbage_collection():
        for done, one in enumerate(passes):
            progress(one.name, done, len(passes))
            run_passes(module, [one])


def build(
    module: ModuleOp,
    progress: Progress = no_progress,
    settings: Settings = DEFAULTS,
    only_init: bool = False,
) -> Artifact:
    """With `only_init`, the artifact has no code, and the module keeps every kernel's body."""
    main_function(module)
    start_worker()
    with paused_garbage_collection():
        lower_to("kernels", module, progress, settings)
        with blaming("generate-code"):
            name_kernels_by_content(module)
            described = describe_kernels(module)
            passes = without(parse_passes(LEVELS["loops"]), settings.disable)
            objects = compile_functions(module, passes, progress, only_init)
            progress("packing weights", 0, 1)
            return assemble(module, objects, described)
