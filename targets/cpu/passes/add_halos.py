"""Turns the zero padding of contractions into zeros in memory, so that their loops have no tests.

Needs the layouts of `block-channels`. A tensor that cannot have a halo, such as an input, is
copied into one that does. A concat and its parts get the same halo, so that they can share memory.

    %x = lin.generic ... : !sym.tensor<[1, 8, w], f32>
    ... lin.read %x[0, k0, i2 + k1 - 1] else %zero : f32

    %x = lin.generic ... : !sym.tensor<[1, 8, w], f32, halo [0:0, 0:0, 1:1]>
    ... lin.read %x[0, k0, i2 + k1 - 1] : f32
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from xdsl.ir import Block, SSAValue

from ....analysis.generics import constant_number, contraction_in, generics, ranges_in
from ....dialects.flow import host_ops
from ....dialects.levels import Level
from ....dialects.lin.concat import ConcatOp
from ....dialects.lin.ops import GenericOp, ReadOp
from ....dialects.rewriting import remove_dead_ops, retype
from ....dialects.sym.ranges import Ranges
from ....dialects.sym.types import Halo, TensorType, tensor_type
from ....passes.base import FunctionPass
from ....passes.linalg.layouts import has_fixed_layout, insert_copy
from ....processors import Cpu

MAX_MARGIN = 4096


@dataclass(frozen=True)
class AddHalos(FunctionPass):
    """Replace the zero padding of contractions with halos in memory."""

    name = "add-halos"
    level = Level.LINALG
    optional = True
    runs_on = Cpu

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        wishes: dict[SSAValue, list[tuple[GenericOp, ReadOp, Halo]]] = defaultdict(list)
        for generic in generics(block):
            if contraction := contraction_in(generic):
                ranges = ranges_in(generic)
                for read in filter(contraction.is_ancestor, generic.reads()):
                    if halo := _halo_for(read, ranges):
                        wishes[read.source].append((generic, read, halo))
        for source, readers in wishes.items():
            halo, type = _widest(*(halo for _, _, halo in readers)), tensor_type(source)
            if not _can_have(source, halo):
                plain = TensorType.of(type.shape, type.dtype.compute)
                source = insert_copy(source, plain, readers[0][0])
            source = _add_halo(source, halo)
            for _, read, _ in readers:
                read.operands = [source]
        _share_with_concats([op for op in host_ops(block) if isinstance(op, ConcatOp)])
        remove_dead_ops(block)


def _halo_for(read: ReadOp, ranges: Ranges) -> Halo | None:
    pads_with_zero = read.padding is not None and constant_number(read.padding) == 0
    return margins_of(read, ranges) if pads_with_zero else None


def margins_of(read: ReadOp, ranges: Ranges) -> Halo | None:
    """The least margins that provably hold every index of a read."""
    halo: list[tuple[int, int]] = []
    for index, size in zip(read.indices, tensor_type(read.source).shape, strict=True):
        before, after = (ranges.least_margin(gap, MAX_MARGIN) for gap in (index, size - 1 - index))
        if before is None or after is None:
            return None
        halo.append((before, after))
    return tuple(halo)


def _can_have(value: SSAValue, halo: Halo) -> bool:
    """Neither the axis that is blocked nor the one that a concat joins has room for a halo."""
    if has_fixed_layout(value):
        return False
    block, owner = tensor_type(value).layout.block, value.owner
    axes = [*(block or ())[:1], *([owner.axis] if isinstance(owner, ConcatOp) else [])]
    return not any(any(halo[axis]) for axis in axes)


def _add_halo(value: SSAValue, halo: Halo) -> SSAValue:
    type = tensor_type(value)
    halo = _widest(halo, type.layout.margins(type.shape))
    return retype(
        value, type.with_layout(replace(type.layout, halo=halo if any(map(any, halo)) else ()))
    )


def _widest(*halos: Halo) -> Halo:
    return tuple(
        (max(before for before, _ in axis), max(after for _, after in axis))
        for axis in zip(*halos, strict=True)
    )


def _share_with_concats(concats: list[ConcatOp]) -> None:
    for concat in concats:
        for part in concat.parts:
            if (halo := tensor_type(part).halo) and _can_have(concat.result, halo):
                _add_halo(concat.result, halo)
    for concat in reversed(concats):
        halo = tensor_type(concat.result).halo
        for position in range(len(concat.operands)):
            if halo and _can_have(concat.operands[position], halo):
                _add_halo(concat.operands[position], halo)
