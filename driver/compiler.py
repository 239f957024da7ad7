"""`stepwell.compile`: from a model, or from IR at any level, to a `Model`."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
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
from ..runtime.cuda.driver import name_chip
from ..runtime.model import Model, thread_count
from ..target import parse_target
from .assembly import assemble
from .descriptions import describe_kernels
from .llvm import start_worker
from .objects import Progress, compile_functions, name_kernels_by_content, no_progress
from .pipelines import OPTIONAL_PASSES, parse_passes, paused_garbage_collection, run_passes
from .variants import compile_with_variants

if TYPE_CHECKING:
    import onnx

ModelSource: TypeAlias = "StrPath | bytes | onnx.ModelProto"

# The levels in order, each with the passes that reach it from the one before.
LEVELS = {
    "onnx": "infer-shapes",
    "linalg": "onnx-to-linalg",
    "kernels": "linalg-to-kernels",
    "loops": "kernels-to-loops",
}


def compile(
    model: ModelSource,
    target: str = "cpu",
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    threads: int | None = None,
    device: int | None = None,
    disable: Collection[str] = (),
) -> Model:
    """Compile an .onnx or .mlir file, an `onnx.ModelProto`, or the bytes of one.

    `dims` fixes named sizes, and `shapes` whole inputs. Sizes that stay open may differ from run
    to run. `threads` is the number that a run uses, by default one for each core. `device`
    is the number of the GPU. `disable` names optional passes to leave out, such as "winograd".
    """
    return compile_model(model, target, dims, shapes, threads, device, disable)


def compile_model(
    model: ModelSource,
    target: str,
    dims: Mapping[str, int] | None,
    shapes: Mapping[str, Sequence[int]] | None,
    threads: int | None,
    device: int | None = None,
    disable: Collection[str] = (),
    progress: Progress = no_progress,
) -> Model:
    threads = thread_count(threads)
    parse_target(target)
    target = name_chip(target, device)
    if _is_text(model):
        return Model(
            build(open_module(model, target, dims, shapes), progress, disable), threads, device
        )
    source = ModelFile.open(model)

    def variant(bindings: Bindings) -> Model:
        shown = progress if bindings == Bindings() else no_progress
        return Model(
            build(open_module(source, target, dims, shapes, bindings), shown, disable),
            threads,
            device,
        )

    return compile_with_variants(source, variant, shapes or {})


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
    level: str, module: ModuleOp, progress: Progress = no_progress, disable: Collection[str] = ()
) -> None:
    """Passes below the onnx level leave IR alone that is already past them."""
    levels = list(LEVELS)[: list(LEVELS).index(level) + 1]
    if not any(is_at_onnx_level(function.body.block) for function in functions(module)):
        levels = levels[2:]
    elif len(levels) > 1:
        levels = levels[1:]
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
    module: ModuleOp, progress: Progress = no_progress, disable: Collection[str] = ()
) -> Artifact:
    main_function(module)
    start_worker()
    with paused_garbage_collection():
        lower_to("kernels", module, progress, disable)
        name_kernels_by_content(module)
        described = describe_kernels(module)
        objects = compile_functions(module, progress)
        progress("packing weights", 0, 1)
        return assemble(module, objects, described)
