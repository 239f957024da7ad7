"""Refuses the loads and stores of a task that provably leave their memory.

A memref is a bare pointer, so its room comes from its allocation or from the kernel's launches. An
index counts if it is made of constants, and of the indices of loops whose bounds are constants.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects import arith, memref, scf, vector
from xdsl.dialects.builtin import FixedBitwidthType, FunctionType, IntegerAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...processors import SCRATCH_BYTES
from .. import host, loop, simt
from ..kern import KernelOp
from ..lin.ops import Loops
from ..locations import invalid
from ..module import SIGNATURE_KEY
from ..sym.size import MAX_SIZE_LENGTH, Size, length_of, symbol
from ..sym.types import ShapedType
from .bounds import find_escape

_LOADS = memref.LoadOp | vector.LoadOp | simt.LoadOp
_SCRATCH = loop.ScratchOp | loop.CommonOp
_STORES = memref.StoreOp | vector.StoreOp | simt.StoreOp


@dataclass(frozen=True)
class _Room:
    """The bytes that belong to a pointer's memory, before it and from it on."""

    before: int
    after: int


def verify_addresses(kernel: KernelOp, launches: list[host.AnyLaunchOp]) -> None:
    rooms: dict[SSAValue, list[_Room]] = {argument: [] for argument in kernel.body.args}
    for launch in launches:
        for argument, value in zip(kernel.body.args, launch.arguments, strict=False):
            if _number(launch.tasks) != 0 and (room := _room_of(value)):
                rooms[argument].append(room)
    assert kernel.grid is not None
    if isinstance(kernel.grid.tasks, int):
        indices: dict[SSAValue, Size] = {kernel.body.args[-1]: symbol("task")}
        _verify_block(kernel.body, (("task", kernel.grid.tasks),), indices, rooms)
    else:
        _verify_block(kernel.body, (), {}, rooms)


def _verify_block(
    block: Block, loops: Loops, indices: dict[SSAValue, Size], rooms: Mapping[SSAValue, list[_Room]]
) -> None:
    """`indices` gains the values that are known in terms of `loops`."""
    for op in block.ops:
        index = _index_of(op, indices)
        if index is not None and length_of(index) <= MAX_SIZE_LENGTH:
            indices[op.results[0]] = index
        elif isinstance(op, _LOADS | _STORES) and op.operands[-1] in indices:
            _verify_access(op, indices[op.operands[-1]], loops, rooms)
        elif isinstance(op, scf.ForOp):
            first, end, step = map(_number, (op.lb, op.ub, op.step))
            if first is not None and end is not None and step:
                name = f"loop{len(loops)}"
                indices[op.body.block.args[0]] = first + step * symbol(name)
                inside = (*loops, (name, len(range(first, end, step))))
                _verify_block(op.body.block, inside, indices, rooms)


def _index_of(op: Operation, indices: Mapping[SSAValue, Size]) -> Size | None:
    if isinstance(op, arith.ConstantOp):
        return _number(op.result)
    if not all(operand in indices for operand in op.operands):
        return None
    if isinstance(op, arith.AddiOp):
        return indices[op.lhs] + indices[op.rhs]
    if isinstance(op, arith.SubiOp):
        return indices[op.lhs] - indices[op.rhs]
    if isinstance(op, arith.MuliOp):
        return indices[op.lhs] * indices[op.rhs]
    if isinstance(op, arith.DivUIOp | arith.RemUIOp) and (divisor := _number(op.rhs) or 0) > 0:
        dividend = indices[op.lhs]
        return dividend // divisor if isinstance(op, arith.DivUIOp) else dividend % divisor
    return None


def _verify_access(
    op: Operation, index: Size, loops: Loops, rooms: Mapping[SSAValue, list[_Room]]
) -> None:
    value = op.results[0] if op.results else op.operands[0]
    memory = op.operands[-2]
    width = _bytes_of(loop.element_of(memory.type))
    lanes = loop.lanes_of(value.type) or 1
    for room in filter(None, rooms.get(memory) or [_room_of(memory)]):
        first = -(room.before // width)
        end = room.after // width
        if escape := find_escape(index, first, end - lanes + 1, loops):
            what = f"{lanes} elements from {escape.value} on are" if lanes > 1 else ""
            what = what or f"element {escape.value} is"
            raise invalid(op, f"{what} outside memory that holds the elements {first} to {end - 1}")


def _bytes_of(element: Attribute) -> int:
    return element.size if isinstance(element, FixedBitwidthType) else 8


def _number(value: SSAValue) -> int | None:
    op = value.owner
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr):
        return op.value.value.data
    return None


def _room_of(memory: SSAValue) -> _Room | None:
    op = memory.owner
    if isinstance(op, Block):
        return _room_of_input(op, op.args.index(memory))
    if isinstance(op, loop.AllocaOp):
        return _Room(0, op.result.type.element_count() * _bytes_of(op.result.type.element_type))
    if isinstance(op, host.ConstantOp):
        return _Room(0, op.bytes.value.data)
    if not isinstance(op, host.AllocateOp | host.ArenaOp | host.OffsetOp | _SCRATCH):
        return None
    number = _number(op.operands[-1])
    if number is None:
        return None
    if isinstance(op, host.AllocateOp | host.ArenaOp):
        return _Room(0, number)
    whole = _room_of(op.base) if isinstance(op, host.OffsetOp) else _Room(0, SCRATCH_BYTES)
    return whole and _Room(whole.before + number, whole.after - number)


def _room_of_input(block: Block, position: int) -> _Room | None:
    function = block.parent_op()
    signature = function.attributes.get(SIGNATURE_KEY) if isinstance(function, FuncOp) else None
    if not isinstance(signature, FunctionType) or position >= len(signature.inputs):
        return None
    type = signature.inputs.data[position]
    if isinstance(type, ShapedType) and isinstance(type.bytes, int):
        return _Room(0, type.bytes)
    return None
