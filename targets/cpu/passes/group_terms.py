"""Puts the narrow terms of a sum side by side, for an instruction that takes 2 or 4 at once.

Needs the schedules of `select-tiles` and the layouts of `block-channels`. Most factors lie so
already. One that does not is copied with its channels last, and their count is rounded up, against
weights of zero. The copy also takes in padding that is not zero, which a halo cannot hold.

    lin.reduce add [k0 < 3, k1 < 5] { (%x[k0, i1 + k1 - 2] else %a) * %w[i0, k0, k1] }

    %c = lin.generic ... : !sym.tensor<[4, n + 4], u8, block d0 by 4> { %x[i0, i1 - 2] else %a }
    %v = lin.generic ... : !sym.tensor<[16, 4, 5], i8> { %w[i0, i1, i2] else 0 }
    lin.reduce add [k0 < 4, k1 < 5] { %c[k0, i1 + k1] * %v[i0, k0, k1] }
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, SSAValue

from ....analysis.declined import Declined
from ....analysis.generics import (
    constant_number,
    constant_tensors,
    generics,
    ops_behind,
    ranges_in,
    read_of,
)
from ....builder.body import body, build_generic
from ....builder.scalars import Scalar, scalar
from ....dialects.ctrl import host_ops
from ....dialects.levels import Level
from ....dialects.lin.ops import GenericOp, Loop, LoopsAttr, ReadOp, ReduceOp
from ....dialects.rewriting import clone, remove_dead_ops
from ....dialects.sym.ops import mentioned_symbols
from ....dialects.sym.size import Size, ceil_div, estimate, stride, substitute, symbol, symbols_of
from ....dialects.sym.types import Halo, Layout, SizesAttr, TensorType, tensor_type
from ....passes.base import FunctionPass
from ....passes.linalg.layouts import insert_for
from ....passes.remarks import remark
from ....processors import Cpu
from ..dots import terms_per_step
from .add_halos import margins_of
from .tiling import Tiling, tiling_of


@dataclass(frozen=True)
class GroupTerms(FunctionPass):
    """Lay out narrow factors for instructions that sum several products."""

    name = "group-terms"
    level = Level.LINALG
    optional = True
    runs_on = Cpu

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        constants = constant_tensors(host_ops(block))
        for generic in generics(block):
            tiling = tiling_of(generic)
            if tiling is None or generic.results[0] in constants:
                continue
            terms = terms_per_step(tiling.reduce, cpu)
            if terms == 1:
                continue
            grouping = _grouping(generic, tiling, terms)
            if isinstance(grouping, Declined):
                remark(generic, f"not summed {terms} terms at a time", grouping)
            else:
                _group(generic, tiling.reduce, grouping, terms)
        remove_dead_ops(block)


@dataclass(frozen=True)
class _Grouping:
    """Groups run along `channel`. The streamed factor needs `margins` filled, if it has any."""

    streamed: ReadOp
    packed: ReadOp
    channel: Loop
    margins: Halo | None


def _grouping(generic: GenericOp, tiling: Tiling, terms: int) -> _Grouping | Declined:
    streamed = read_of(tiling.streamed)
    packed = read_of(tiling.packed)
    assert streamed and packed
    channels = [loop for loop in tiling.reduce.loops if _is_channel(loop, streamed, packed, terms)]
    if not channels:
        return Declined(f"it sums over no whole axis, nor over groups of a multiple of {terms}")
    channel = max(channels, key=lambda loop: estimate(loop[1]))
    if streamed.padding is None or constant_number(streamed.padding) == 0:
        return _Grouping(streamed, packed, channel, None)
    margins = margins_of(streamed, ranges_in(generic))
    if margins is None or not _has_one_padding(streamed, generic):
        return Declined("its padding has no one value, or no known width")
    return _Grouping(streamed, packed, channel, margins)


def _group(generic: GenericOp, reduce: ReduceOp, grouping: _Grouping, terms: int) -> None:
    name, extent = grouping.channel
    depth = extent if extent % terms == 0 else ceil_div(extent, terms) * terms
    channel = name, depth
    is_in_place = _lies_in_groups(generic, grouping.streamed, channel, terms)
    if grouping.margins is not None or depth != extent or not is_in_place:
        _read_from_copy(generic, grouping.streamed, channel, grouping.margins, channels_last=True)
    if depth != extent:
        _read_from_copy(generic, grouping.packed, channel, None, channels_last=False)
        extents = dict(reduce.loops) | {name: depth}
        reduce.properties["nest"] = LoopsAttr(tuple(extents.items()))


def _lies_in_groups(generic: GenericOp, read: ReadOp, channel: Loop, terms: int) -> bool:
    """Whether the terms of each group are neighbours in memory."""
    name, depth = channel
    ranges = ranges_in(generic).within([("_group", depth // terms), ("_term", terms)])
    address = substitute(read.address, {name: symbol("_group") * terms + symbol("_term")})
    return stride(ranges.simplify(address), "_term") == 1


def _axis_of(read: ReadOp, name: str) -> int | None:
    axes = [axis for axis, index in enumerate(read.indices) if name in symbols_of(index)]
    return axes[0] if len(axes) == 1 else None


def _is_channel(loop: Loop, streamed: ReadOp, packed: ReadOp, terms: int) -> bool:
    """Whether a loop runs through one whole axis of each factor, or through whole groups on it."""
    name, extent = loop
    for read in streamed, packed:
        if (axis := _axis_of(read, name)) is None:
            return False
        first = read.indices[axis] - symbol(name)
        size = tensor_type(read.source).shape[axis]
        if first == 0 and size == extent:
            continue
        if not isinstance(extent, int) or extent % terms != 0:
            return False
        if first % extent != 0 or size % extent != 0:
            return False
    return True


def _has_one_padding(read: ReadOp, generic: GenericOp) -> bool:
    assert read.padding is not None
    behind = ops_behind(read.padding, generic)
    return not any(op.regions or mentioned_symbols(op) for op in behind)


def _read_from_copy(
    generic: GenericOp, read: ReadOp, channel: Loop, margins: Halo | None, channels_last: bool
) -> None:
    """Copy what a read reads, with the margins as elements and at least that many channels."""
    type = tensor_type(read.source)
    name, depth = channel
    axis = _axis_of(read, name)
    assert axis is not None
    margins = margins or tuple((0, 0) for _ in type.shape)
    shape = [size + sum(sides) for size, sides in zip(type.shape, margins, strict=True)]
    if read.indices[axis] == symbol(name) and shape[axis] % depth != 0:
        shape[axis] = depth

    def padding() -> Scalar:
        if read.padding is None:
            return scalar(0, type.dtype)
        values: dict[SSAValue, SSAValue] = {}
        for op in ops_behind(read.padding, generic):
            body().add(clone(op, values, lambda size: size))
        return Scalar(type.dtype, values[read.padding])

    def element(*at: Size) -> Scalar:
        indices = [index - before for index, (before, _) in zip(at, margins, strict=True)]
        return body().read(read.source, indices, padding())

    layout = Layout()
    if channels_last and isinstance(depth, int) and axis < len(shape) - 1:
        layout = Layout((axis, depth))
    copy = build_generic(TensorType.of(shape, type.dtype).with_layout(layout), element)
    read.operands[0] = insert_for(generic, copy)
    moved = (index + before for index, (before, _) in zip(read.indices, margins, strict=True))
    read.properties["at"] = SizesAttr(tuple(moved))
    if any(before or after for before, after in margins):  # which hold the padding now
        read.operands = [read.source]
