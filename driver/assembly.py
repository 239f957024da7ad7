"""Assembles the artifact: runs `@init`, and lays out the weights that `@main` needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from xdsl.dialects.builtin import FunctionType, IntegerAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from ..dialects.carry import carried_by
from ..dialects.locations import nodes_of
from ..dialects.module import (
    INIT,
    INTERFACE_KEY,
    MAIN,
    SIGNATURE_KEY,
    argument_symbols,
    find_function,
    kernels,
    main_function,
    port_names,
)
from ..dialects.onnx.types import OptionalType, SequenceType, UnrankedType
from ..dialects.sym.constants import ElementsAttr, format_constant, store_of
from ..dialects.sym.types import ShapedType
from ..errors import ModelError
from ..frontend.model_file import ModelFile
from ..lowering.loops_to_llvm.host import constants_of, launches_of
from ..processors import host_cpu
from ..runtime.abi import entry_point
from ..runtime.artifact import Artifact, Description, Launch, Program
from ..runtime.compounds import Interface, part_names
from ..runtime.executable import Executable, address_of
from ..runtime.model import thread_count
from ..runtime.native import aligned_bytes
from ..runtime.signature import ANY_RANK, ValueInfo, with_axis_restored
from .objects import Objects
from .registry import target_of

ALIGNMENT = 64


def assemble(module: ModuleOp, objects: Objects, described: Mapping[str, Description]) -> Artifact:
    main = main_function(module)
    target = target_of(module)
    constants = _Constants(module)
    if init := find_function(module, INIT):
        sources = [constants.take(*constant) for constant in constants_of(init)]
        addresses = list(map(address_of, sources))
        program = _program(init, objects[INIT, host_cpu()])
        program = replace(program, launches=_launches(init, module))
        executable = Executable(program, addresses, thread_count(None))
        constants.computed = dict(enumerate(executable.run({})))
        del sources, executable

    needed = constants_of(main)
    offsets = list(accumulate((size + -size % ALIGNMENT for _, size in needed), initial=0))
    weights = aligned_bytes(offsets[-1])
    for (value, size), start, end in zip(needed, offsets, offsets[1:], strict=False):
        weights[start : start + size] = constants.take(value, size)
        weights[start + size : end] = 0
    host, *others = target.host_processors()
    launches = _launches(main, module)
    used = {
        launch.kernel: described[launch.kernel] for launch in launches if launch.kernel in described
    }
    program = replace(
        _program(main, objects.get((MAIN, host), [])), launches=launches, kernels=used
    )
    program = target.with_device_code(program, objects.get((MAIN, target.processor), ()))
    further = {other.triple: objects[MAIN, other] for other in others}
    sizes = [size for _, size in needed]
    return Artifact(
        program, weights, offsets[:-1], sizes, host.triple, host.required_features, further
    )


def _launches(function: FuncOp, module: ModuleOp) -> list[Launch]:
    grids = {kernel.sym_name.data: kernel.grid for kernel in kernels(module)}
    launches: list[Launch] = []
    for op in launches_of(function):
        name = op.kernel.data
        grid = grids[name]
        assert grid is not None
        errors = [error.data for error in op.errors]
        count = len(op.arguments)
        launches.append(Launch(name, nodes_of(op), errors, count, grid.threads, grid.shared_bytes))
    return launches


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
        elif isinstance(value, IntegerAttr) and value.value.data in self.computed:
            array = self.computed.pop(value.value.data)
        else:
            raise ModelError(f"constant '{format_constant(value)}' is no result of @{INIT}")
        if array.nbytes != size:
            raise ModelError(
                f"constant '{format_constant(value)}' has {array.nbytes} bytes, not {size}"
            )
        return np.require(array, requirements=["C", "A"]).reshape(-1).view(np.uint8)


def _program(function: FuncOp, objects: Sequence[bytes]) -> Program:
    signature = function.attributes[SIGNATURE_KEY]
    declared = function.attributes.get(INTERFACE_KEY, signature)
    if not isinstance(signature, FunctionType) or not isinstance(declared, FunctionType):
        raise ModelError(f"'{SIGNATURE_KEY}' and '{INTERFACE_KEY}' must be function types")
    inputs, input_parts = _ports(function, "inputs", declared.inputs.data, signature.inputs.data)
    outputs, output_parts = _ports(
        function, "outputs", declared.outputs.data, signature.outputs.data
    )
    carried = carried_by(function)
    return Program(
        entry_point(function.sym_name.data),
        _in_models_order(input_parts, {state.input: state.axis for state in carried}),
        argument_symbols(signature.inputs),
        _in_models_order(output_parts, {state.output: state.axis for state in carried}),
        objects,
        None if declared is signature else Interface(inputs, outputs),
        carried=carried,
    )


def _in_models_order(infos: Sequence[ValueInfo], axes: dict[str, int | None]) -> list[ValueInfo]:
    """`axes` has the one that is first in memory, for the first port of each name."""
    return [
        replace(info, shape=with_axis_restored(info.shape, axis))
        if (axis := axes.pop(info.name, None))
        else info
        for info in infos
    ]


def _ports(
    function: FuncOp, key: str, declared: Sequence[Attribute], parts: Sequence[Attribute]
) -> tuple[list[ValueInfo], list[ValueInfo]]:
    """The inputs or the outputs as the user sees them, and as the arrays that they are made of."""
    infos = list(map(_value_info, port_names(function, key, len(declared)), declared))
    names = [name for info in infos for name in part_names(info)]
    if len(names) != len(parts):
        raise ModelError(f"the {key} of @{function.sym_name.data} do not fit its {INTERFACE_KEY}")
    return infos, list(map(_value_info, names, parts))


def _value_info(name: str, type: Attribute) -> ValueInfo:
    if isinstance(type, OptionalType):
        return replace(_value_info(name, type.element), optional=True)
    if isinstance(type, SequenceType):
        sizes = ANY_RANK if type.shape is None else type.shape
        shape = tuple("?" if size is None else size for size in sizes)
        return ValueInfo(name, type.dtype.numpy, shape, "sequence")
    if isinstance(type, UnrankedType):
        return ValueInfo(name, type.dtype.numpy, ANY_RANK)
    if not isinstance(type, ShapedType):
        raise ModelError(f"'{name}' cannot have type {type}")
    shape = tuple(size if isinstance(size, int) else str(size) for size in type.shape)
    return ValueInfo(name, type.dtype.numpy, shape)
