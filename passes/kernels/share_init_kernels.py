"""Makes one kernel of those that only `@init` launches and that differ only in their sizes.

Needs outlined kernels. Each layer packs its weights with the same few loops, and compiling those
takes far longer than running them. The extents and the numbers in which they differ become
parameters. Kernels of `@main` keep their sizes, since they are faster so.

    kern.kernel @a [] (%in: !kern.buffer<[64], f32>, ...)     kern.kernel @a [n0] (%in: ...[n0]...)
    kern.kernel @b [] (%in: !kern.buffer<[96], f32>, ...)  ->
    kern.launch @a [] ...    kern.launch @b [] ...            ... @a [64] ...    ... @a [96] ...
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    ArrayAttr,
    FloatAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    f32,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation

from ...dialects.kern import BufferType, KernelOp, LaunchOp, buffer_type
from ...dialects.levels import Level
from ...dialects.lin.ops import GenericOp, IndexOp, LoopNestOp, LoopsAttr
from ...dialects.module import INIT, find_function, kernels, launches, main_function
from ...dialects.rewriting import erase, insert_before, retype
from ...dialects.sym.ops import SizeOp
from ...dialects.sym.size import Size, as_int, symbol
from ...dialects.sym.types import SizesAttr
from ..base import Machine, Pass
from .merge_kernels import structure_of


@dataclass(frozen=True)
class ShareInitKernels(Pass):
    """Merge the kernels of @init that differ only in their sizes."""

    name = "share-init-kernels"
    level = Level.KERNELS
    optional = True

    def run(self, module: ModuleOp, target: Machine) -> None:
        init = find_function(module, INIT)
        if init is None:
            return
        launched: defaultdict[StringAttr, list[Operation]] = defaultdict(list)
        for launch in launches(init):
            launched[launch.kernel].append(launch)
        only_of_init = launched.keys() - {op.kernel for op in launches(main_function(module))}
        alike: defaultdict[Hashable, list[KernelOp]] = defaultdict(list)
        for kernel in kernels(module):
            if kernel.sym_name in only_of_init and _has_plain_sizes(kernel):
                alike[structure_of(kernel, _without_numbers)].append(kernel)
        for first, *others in (group for group in alike.values() if len(group) > 1):
            arguments = _generalize(first, [_numbers_of(each) for each in (first, *others)])
            for kernel, sizes in zip([first, *others], arguments, strict=True):
                for launch in launched[kernel.sym_name]:
                    assert isinstance(launch, LaunchOp)
                    launch.set_kernel(first.sym_name.data)
                    launch.properties["sizes"] = SizesAttr(sizes)
            for kernel in others:
                erase(kernel)


def _has_plain_sizes(kernel: KernelOp) -> bool:
    """Whether it is one generic without a schedule, on row-major buffers of fixed sizes."""
    generic = kernel.body.first_op
    if not isinstance(generic, GenericOp) or generic.next_op or generic.schedule:
        return False
    if kernel.tasks is not None or kernel.parameters.data:
        return False
    types = [buffer_type(argument).data for argument in kernel.body.args]
    nests = (op.nest.data for op in kernel.walk() if isinstance(op, LoopNestOp | IndexOp))
    are_fixed = all(isinstance(extent, int) for loops in nests for _, extent in loops)
    return are_fixed and all(type.is_dense and not type.halo for type in types)


def _bits_of(attribute: Attribute) -> int | None:
    """Those of a float32 or an int32."""
    if isinstance(attribute, FloatAttr) and attribute.type == f32:
        return int.from_bytes(struct.pack(">f", attribute.value.data))
    if isinstance(attribute, IntegerAttr) and attribute.type == i32:
        return attribute.value.data % 2**32
    return None


def _without_numbers(attribute: Attribute) -> Hashable:
    if isinstance(attribute, BufferType):
        return attribute.dtype, len(attribute.shape), attribute.data.on_host
    if isinstance(attribute, LoopsAttr):
        return tuple(name for name, _ in attribute.data)
    return attribute if _bits_of(attribute) is None else type(attribute)


def _numbers_of(kernel: KernelOp) -> list[int]:
    """All that `_without_numbers` hides, in the order in which `_replace_numbers` takes it."""
    numbers = [as_int(size) for each in kernel.body.args for size in buffer_type(each).shape]
    for op in kernel.walk():
        if isinstance(nest := op.properties.get("nest"), LoopsAttr):
            numbers += [as_int(extent) for _, extent in nest.data]
        elif isinstance(op, arith.ConstantOp) and (bits := _bits_of(op.value)) is not None:
            numbers.append(bits)
    return numbers


def _generalize(kernel: KernelOp, numbers: Sequence[list[int]]) -> list[tuple[int, ...]]:
    """Make the kernel serve each list of numbers. Returns the arguments of each.

    Numbers that are equal in every list share a parameter, so a loop still spans its buffer.
    """
    parameters: dict[tuple[int, ...], Size] = {}
    sizes: list[Size] = []
    for values in zip(*numbers, strict=True):
        if len(set(values)) == 1:
            sizes.append(values[0])
        else:
            sizes.append(parameters.setdefault(values, symbol(f"n{len(parameters)}")))
    _replace_numbers(kernel, iter(sizes))
    kernel.properties["parameters"] = ArrayAttr(StringAttr(str(n)) for n in parameters.values())
    return [tuple(values[position] for values in parameters) for position in range(len(numbers))]


def _replace_numbers(kernel: KernelOp, sizes: Iterator[Size]) -> None:
    for argument in kernel.body.args:
        old = buffer_type(argument)
        new = BufferType.dense(tuple(next(sizes) for _ in old.shape), old.dtype)
        retype(argument, new.on_host() if old.data.on_host else new)
    for op in list(kernel.walk()):
        if isinstance(nest := op.properties.get("nest"), LoopsAttr):
            op.properties["nest"] = LoopsAttr(tuple((name, next(sizes)) for name, _ in nest.data))
        elif isinstance(op, arith.ConstantOp) and _bits_of(op.value) is not None:
            if not isinstance(size := next(sizes), int):
                _replace_constant(op, size)


def _replace_constant(op: arith.ConstantOp, bits: Size) -> None:
    size = SizeOp.create(properties={"value": SizesAttr((bits,))}, result_types=[i64])
    value = insert_before(op, arith.TruncIOp(insert_before(op, size), i32)).results[0]
    if op.result.type == f32:
        value = insert_before(op, arith.BitcastOp(value, f32)).results[0]
    op.result.replace_all_uses_with(value)
    erase(op)
