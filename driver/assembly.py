"""Assembles the artifact: runs `@init`, and lays out the weights that `@main` needs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
from xdsl.dialects.builtin import FunctionType, IntAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from ..dialects.module import (
    INIT,
    MAIN,
    SIGNATURE_KEY,
    argument_symbols,
    find_function,
    main_function,
    port_names,
    target_of,
)
from ..dialects.sym.constants import ElementsAttr, format_constant, store_of
from ..dialects.sym.types import ShapedType
from ..errors import ModelError
from ..frontend.model_file import ModelFile
from ..lowering.llvm.host import constants_of
from ..runtime.abi import entry_point
from ..runtime.artifact import Artifact, Program
from ..runtime.executable import Executable, address_of
from ..runtime.model import thread_count
from ..runtime.native import aligned_bytes
from ..runtime.signature import ValueInfo

ALIGNMENT = 64


def assemble(module: ModuleOp, objects: dict[str, list[bytes]]) -> Artifact:
    main, target, constants = main_function(module), target_of(module), _Constants(module)
    if init := find_function(module, INIT):
        sources = [constants.take(*constant) for constant in constants_of(init)]
        addresses = list(map(address_of, sources))
        executable = Executable(_program(init, objects[INIT]), addresses, thread_count(None))
        constants.computed = dict(enumerate(executable.run({})))
        del sources, executable

    needed = constants_of(main)
    offsets = list(accumulate((size + -size % ALIGNMENT for _, size in needed), initial=0))
    weights = aligned_bytes(offsets[-1])
    for (value, size), start, end in zip(needed, offsets, offsets[1:], strict=False):
        weights[start : start + size] = constants.take(value, size)
        weights[start + size : end] = 0
    program = _program(main, objects[MAIN])
    return Artifact(program, weights, offsets[:-1], target.triple, target.required_features)


class _Constants:
    def __init__(self, module: ModuleOp) -> None:
        self._store = store_of(module)
        self.computed: dict[int, np.ndarray] = {}

    @cached_property
    def _model(self) -> ModelFile:
        if self._store is None:
            raise ModelError("the module has stored constants, but names no weight store")
        return ModelFile.of_store(self._store)

    def take(self, value: Attribute, size: int) -> np.ndarray:
        """A constant's bytes. A computed one is given only once, so that its memory is freed."""
        if isinstance(value, ElementsAttr):
            array = value.data.to_array()
        elif isinstance(value, StringAttr):
            array = self._model.array(value.data)
        elif isinstance(value, IntAttr) and value.data in self.computed:
            array = self.computed.pop(value.data)
        else:
            raise ModelError(f"constant '{format_constant(value)}' is no result of @{INIT}")
        if array.nbytes != size:
            raise ModelError(
                f"constant '{format_constant(value)}' has {array.nbytes} bytes, not {size}"
            )
        return np.require(array, requirements=["C", "A"]).reshape(-1).view(np.uint8)


def _program(function: FuncOp, objects: Sequence[bytes]) -> Program:
    signature = function.attributes[SIGNATURE_KEY]
    assert isinstance(signature, FunctionType)
    return Program(
        entry_point(function.sym_name.data),
        _value_infos(function, "inputs", signature.inputs.data),
        argument_symbols(signature.inputs),
        _value_infos(function, "outputs", signature.outputs.data),
        objects,
    )


def _value_infos(function: FuncOp, key: str, types: Sequence[Attribute]) -> list[ValueInfo]:
    infos: list[ValueInfo] = []
    for name, type in zip(port_names(function, key, len(types)), types, strict=True):
        assert isinstance(type, ShapedType)
        shape = tuple(size if isinstance(size, int) else str(size) for size in type.shape)
        infos.append(ValueInfo(name, type.dtype.numpy, shape))
    return infos
