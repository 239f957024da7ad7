"""Puts the terms of an integer sum side by side, for an instruction that takes 2 or 4 at once.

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
from ....dialects.flow import host_ops
from ....dialects.levels import Level
from ....dialects.lin.ops import GenericOp, Loop, LoopsAttr, ReadOp, ReduceOp
from ....dialects.rewriting import clone, insert_before, remove_dead_ops
from ....dialects.sym.ops import mentioned_symbols
from ....dialects.sym.size import Size, ceil_div, estimate, stride, substitute, symbol, symbols_of
from ....dialects.sym.types import Halo, Layout, SizesAttr, TensorType, tensor_type
from ....passes.base import FunctionPass
from ....processors import Cpu
from ..dots import terms_per_step
from .add_halos import margins_of
from .tiling import tiling_of


@dataclass(frozen=True)
class GroupTerms(FunctionPass):
    """Lay out integer factors for instructions that sum several products."""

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
            if (terms := terms_per_step(tiling.reduce, cpu)) > 1:
                streamed = read_of(tiling.streamed)
                packed = read_of(tiling.packed)
                assert streamed and packed
                _group(generic, tiling.reduce, streamed, packed, terms)
        remove_dead_ops(block)


def _group(
    generic: GenericOp, reduce: ReduceOp, streamed: ReadOp, packed: ReadOp, terms: int
) -> None:
    channels = [loop for loop in reduce.loops if _is_channel(loop, streamed, packed, terms)]
    if not channels:
        return
    name, extent = max(channels, key=lambda loop: estimate(loop[1]))
    depth = extent if extent % terms == 0 else ceil_div(extent, terms) * terms
    ranges, fills = ranges_in(generic), streamed.padding and constant_number(streamed.padding) != 0
    margins = margins_of(streamed, ranges) if fills else ((0, 0),) * len(streamed.indices)
    if margins is None or (fills and not _has_one_padding(streamed, generic)):
        return
    in_group = substitute(streamed.address, {name: symbol("g0") * terms + symbol("g1")})
    in_group = ranges.within([("g0", depth // terms), ("g1", terms)]).simplify(in_group)
    if fills or depth != extent or stride(in_group, "g1") != 1:
        _read_from_copy(generic, streamed, (name, depth), margins, channels_last=True)
    if depth != extent:
        _read_from_copy(generic, packed, (name, depth), ((0, 0),) * len(packed.indices))
        loops = tuple((n, depth if n == name else e) for n, e in reduce.loops)
        reduce.properties["nest"] = LoopsAttr(loops)


def _axis_of(read: ReadOp, name: str) -> int | None:
    axes = [axis for axis, index in enumerate(read.indices) if name in symbols_of(index)]
    return axes[0] if len(axes) == 1 else None


def _is_channel(loop: Loop, streamed: ReadOp, packed: ReadOp, terms: int) -> bool:
    """Whether a loop runs through one whole axis of each factor, or through whole groups on it."""
    name, extent = loop
    for read in streamed, packed:
        if (axis := _axis_of(read, name)) is None:
            return False
        first, size = read.indices[axis] - symbol(name), tensor_type(read.source).shape[axis]
        is_group = isinstance(extent, int) and extent % terms == 0 and first % extent == 0
        if (first, size) != (0, extent) and not (is_group and size % extent == 0):
            return False
    return True


def _has_one_padding(read: ReadOp, generic: GenericOp) -> bool:
    assert read.padding is not None
    behind = ops_behind(read.padding, generic)
    return not any(op.regions or mentioned_symbols(op) for op in behind)


def _read_from_copy(
    generic: GenericOp, read: ReadOp, channel: Loop, margins: Halo, channels_last: bool = False
) -> None:
    """The copy has the margins as elements, and at least that many channels."""
    type, (name, depth), axis = tensor_type(read.source), channel, _axis_of(read, channel[0])
    assert axis is not None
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

    blocks = channels_last and isinstance(depth, int) and axis < len(shape) - 1
    layout = Layout((axis, estimate(depth)) if blocks else None)
    copy = build_generic(TensorType.of(shape, type.dtype).with_layout(layout), element)
    insert_before(generic, copy).location = generic.location
    moved = (index + before for index, (before, _) in zip(read.indices, margins, strict=True))
    read.properties["at"] = SizesAttr(tuple(moved))
    read.operands = [*copy.results, *(() if any(map(any, margins)) else read.operands[1:])]
