"""Opens a model, or IR text, as a module."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path
from typing import TypeAlias, TypeGuard

import onnx
from xdsl.dialects.builtin import ModuleOp

from ..dialects.carry import carried_by, set_carried
from ..dialects.levels import Level, level_of
from ..dialects.locations import OpError
from ..dialects.module import main_function, port_names, target_name
from ..dialects.text import Source
from ..driver.garbage import paused_garbage_collection
from ..driver.registry import ParsingContext, find_target, set_target
from ..errors import InputError, ModelError, blaming
from ..files import StrPath, read_text
from ..frontend.bindings import Bindings
from ..frontend.importer import import_model
from ..frontend.model_file import ModelFile
from ..processors import BFLOAT16
from ..runtime.signature import Carried, require_carried_names
from .settings import Settings

ModelSource: TypeAlias = "StrPath | bytes | onnx.ModelProto | ModelFile"


def is_text(model: object) -> TypeGuard[StrPath]:
    return isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".mlir"


def read_source(path: StrPath) -> Source:
    return Source(read_text(path), str(path))


@contextmanager
def explaining(model: object) -> Iterator[None]:
    """If the model is IR text, give the errors of its ops their line and column."""
    try:
        yield
    except OpError as error:
        if isinstance(model, Source):
            raise model.explain(error) from None
        raise


def open_module(
    model: ModelSource | Source,
    target: str = "cpu",
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    bindings: Bindings | None = None,
    carry: Mapping[str, str] | None = None,
) -> ModuleOp:
    """IR that already names a target keeps it, unless another than "cpu" is asked for."""
    find_target(target)
    with paused_garbage_collection(), blaming("import"):
        if is_text(model):
            model = read_source(model)
        if isinstance(model, Source):
            if dims or shapes:
                raise InputError(f"the sizes of {model.name} are settled; fix them when importing")
            module = model.parse(ParsingContext())
        else:
            bindings = (bindings or Bindings()).also_replacing((carry or {}).values())
            module = import_model(ModelFile.open(model), dims, shapes, bindings)
    if carry:
        _set_carry(module, carry)
    if target != "cpu":
        set_target(module, target)
    return module


def open_with(model: ModelSource | Source, settings: Settings, bindings: Bindings) -> ModuleOp:
    sizes = settings.dims, settings.shapes
    module = open_module(model, settings.target, *sizes, bindings, settings.carry)
    if settings.precision == "bfloat16":
        _allow_bfloat16(module)
    return module


def _allow_bfloat16(module: ModuleOp) -> None:
    name = target_name(module)
    if name.endswith(BFLOAT16):
        return
    if level_of(module) > Level.ONNX:
        raise InputError("the precision of this IR is settled; choose it when importing")
    try:
        set_target(module, name + BFLOAT16)
    except ModelError:
        raise InputError(f"the target {name} has no precision but 'float32'") from None


def _set_carry(module: ModuleOp, carry: Mapping[str, str]) -> None:
    main = main_function(module)
    if level_of(module) is not Level.ONNX or carried_by(main):
        raise InputError("what this IR carries is settled; choose that when importing")
    inputs = port_names(main, "inputs", len(main.function_type.inputs))
    outputs = port_names(main, "outputs", len(main.function_type.outputs))
    require_carried_names(carry.items(), inputs, outputs)
    set_carried(main, starmap(Carried, carry.items()))
