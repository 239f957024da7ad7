"""From a model, or from IR at any level, to a `Model`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

from xdsl.dialects.builtin import ModuleOp

from ..dialects.module import functions, main_function, set_target
from ..dialects.onnx.ops import is_at_onnx_level
from ..dialects.text import Source, read_text
from ..errors import InputError
from ..files import StrPath
from ..frontend.importer import Bindings, import_model
from ..frontend.model_file import ModelFile
from ..runtime.artifact import Artifact
from ..runtime.model import Model
from ..target import parse_target
from .assembly import assemble
from .descriptions import describe_kernels
from .llvm import start_worker
from .objects import compile_functions, name_kernels_by_content
from .pipelines import OPTIONAL_PASSES, parse_passes, paused_garbage_collection, run_passes
from .settings import Progress, Settings, no_progress
from .variants import compile_with_variants

if TYPE_CHECKING:
    import onnx

ModelSource: TypeAlias = "StrPath | bytes | onnx.ModelProto"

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

    def finish(source: ModelSource | ModelFile, bindings: Bindings | None = None) -> Model:
        module = open_module(source, settings.target, settings.dims, settings.shapes, bindings)
        shown = progress if bindings in (None, Bindings()) else no_progress
        return Model(build(module, shown, settings), settings.threads, settings.device)

    if _is_text(model):
        return finish(model), False
    source = ModelFile.open(model)
    compiled = compile_with_variants(source, partial(finish, source), settings.shapes or {})
    return compiled, type(compiled) is Model and not source.external_files()


def _is_text(model: object) -> TypeGuard[StrPath]:
    return isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".mlir"


def open_module(
    model: ModelSource | ModelFile,
    target: str = "cpu",
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    bindings: Bindings | None = None,
) -> ModuleOp:
    """IR that already names a target keeps it, unless another than "cpu" is asked for."""
    parse_target(target)
    with paused_garbage_collection():
        if _is_text(model):
            if dims or shapes:
                raise InputError(f"the sizes of {model} are settled; fix them when importing")
            module = Source(read_text(model), str(model)).parse()
        else:
            source = model if isinstance(model, ModelFile) else ModelFile.open(model)
            module = import_model(source, dims, shapes, bindings)
    if target != "cpu":
        set_target(module, target)
    return module


def lower_to(
    level: str, module: ModuleOp, progress: Progress = no_progress, settings: Settings = DEFAULTS
) -> None:
    """Passes below the onnx level leave IR alone that is already past them."""
    levels = list(LEVELS)[: list(LEVELS).index(level) + 1]
    if not any(is_at_onnx_level(function.body.block) for function in functions(module)):
        levels = levels[2:]
    elif len(levels) > 1:
        levels = levels[1:]
    disable = settings.disable
    if isinstance(disable, str) or (unknown := set(disable) - set(OPTIONAL_PASSES)):
        wrong = disable if isinstance(disable, str) else min(map(str, unknown))
        raise InputError(f"cannot disable {wrong!r}; give a list from {', '.join(OPTIONAL_PASSES)}")
    passes = [one for name in levels for one in parse_passes(LEVELS[name])]
    passes = [one for one in passes if one.name not in disable]
    with paused_garbage_collection():
        for done, one in enumerate(passes):
            progress(one.name, done, len(passes))
            run_passes(module, [one])


def build(
    module: ModuleOp, progress: Progress = no_progress, settings: Settings = DEFAULTS
) -> Artifact:
    main_function(module)
    start_worker()
    with paused_garbage_collection():
        lower_to("kernels", module, progress, settings)
        name_kernels_by_content(module)
        described = describe_kernels(module)
        objects = compile_functions(module, progress)
        progress("packing weights", 0, 1)
        return assemble(module, objects, described)
