"""Rewrites the convolutions whose schedule says so for Winograd's minimal filtering.

Needs the layouts of `block-channels`. It first does what `select-tiles` has left undone. A 3x3
filter then takes a quarter of the products, and one with a stride of 2 a little over half. The
weights grow to match.

Filtering mixes the terms of a tile's outputs. So floats get a `lin.guard`, and with it plain sums
for weights that look designed and for tiles that are uneven. Nothing is mixed along an axis that is
padded to be causal.

Integers that are multiplied in 16 bits take only those tiles in which nothing can overflow, so
their sums stay exact.

    lin.reduce add [k0 < 64, k1 < 3, k2 < 3] { %x[0, k0, i2 + k1, i3 + k2] * %w[i1, k0, k1, k2] }

    %u = lin.generic ... the weights, transformed and in panels ...
    lin.winograd [k0 < 64, k1 < 6, k2 < 6] along [i2, i3] tile [4, 4] stride [1, 1]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from ....analysis.columns import possible_columns
from ....analysis.declined import Declined
from ....analysis.generics import constant_tensors, contraction_in, generics
from ....builder.body import BodyBuilder, body, build_generic
from ....builder.scalars import Scalar, building, scalar
from ....dialects.ctrl import host_ops
from ....dialects.levels import Level
from ....dialects.lin.ops import GenericOp
from ....dialects.lin.winograd import FilterOp, GuardOp, WinogradOp
from ....dialects.rewriting import erase, insert_before, remove_dead_ops
from ....dialects.sym.size import Size, ceil_div, substitute, symbol, symbols_of
from ....dialects.sym.types import Layout, TensorType, tensor_type
from ....dtypes import f32, i16
from ....passes.base import FunctionPass
from ....passes.linalg.layouts import insert_copy, insert_for
from ....processors import Cpu
from ..convolutions import Convolution, as_convolution
from ..cost_model import MAX_VECTORS
from ..schedules.winograd import Winograd
from .select_tiles import SelectTiles
from .winograd_weights import learned_filters, transformed, usage_of_channels


@dataclass(frozen=True)
class RewriteWinograd(FunctionPass):
    """Use Winograd's filtering for convolutions. `tile` overrides the cost model."""

    name = "winograd"
    level = Level.LINALG
    optional = True
    runs_on = Cpu

    tile: int = 0

    def run(self, module: ModuleOp, target: Any) -> None:
        SelectTiles(self.tile, registers=False).run(module, target)
        super().run(module, target)

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        constants = constant_tensors(host_ops(block))
        for generic in filter(contraction_in, generics(block)):
            if isinstance(schedule := generic.schedule, Winograd):
                convolution = _convolution(generic, schedule, constants, cpu)
                _rewrite(generic, convolution, schedule.width, cpu)
        remove_dead_ops(block)


def _convolution(
    generic: GenericOp, schedule: Winograd, constants: set[SSAValue], cpu: Cpu
) -> Convolution:
    """The generic as a convolution with the schedule's tile. `select-tiles` has checked it."""
    possible = possible_columns(generic, constants, cpu.vector_bytes, MAX_VECTORS)
    assert not isinstance(possible, Declined)
    along = [columns for columns in possible if columns.name == schedule.columns]
    columns = min(along, key=lambda columns: columns.packs_padding)
    direct = as_convolution(columns, constants, cpu)
    assert not isinstance(direct, Declined)
    return direct.with_tile(schedule.tile)


def _rewrite(generic: GenericOp, convolution: Convolution, width: int, cpu: Cpu) -> None:
    loops = (convolution.channel, *((axis.tap, axis.samples) for axis in convolution.axes))
    source = _along_channels(convolution, generic, cpu)
    packed = _pack_weights(generic, convolution, width)
    weights = transformed(generic, packed, convolution.filterings())
    block = Block()
    with building(BodyBuilder(block, generic.loops + loops)):
        sample = body().read(source, _sample_indices(convolution), scalar(0, convolution.dtype))
        at = _weight_indices(convolution, width)
        weight = body().read(weights, at, None)
        if convolution.dtype is f32:
            _add_guard(generic, packed, at)
        block.add_op(FilterOp.create(operands=[sample.value, weight.value]))
    op = WinogradOp.of(
        loops,
        block,
        along=tuple(symbol(axis.position[0]) for axis in convolution.axes),
        tile=tuple(axis.tile for axis in convolution.axes),
        stride=tuple(axis.stride for axis in convolution.axes),
    )
    op.attributes |= convolution.reduce.attributes
    insert_before(convolution.reduce, op)
    convolution.reduce.result.replace_all_uses_with(op.results[0])
    erase(convolution.reduce)


def _sample_indices(convolution: Convolution) -> list[Size]:
    """Those of the direct convolution, for the first output of each tile."""
    corners: dict[str, Size] = {}
    for axis in convolution.axes:
        position, _ = axis.position
        corners[position] = symbol(position) // axis.tile * axis.tile
    return [substitute(index, corners) for index in convolution.samples.indices]


def _weight_indices(convolution: Convolution, width: int) -> list[Size]:
    """Into the layout of `_pack_weights`."""
    column = symbol(convolution.column[0])
    channel = symbol(convolution.channel[0])
    points = [symbol(axis.tap) for axis in convolution.axes]
    if convolution.dtype is i16:
        return [column // width, *points, channel // 2, column % width, channel % 2]
    return [column // width, *points, channel, column % width]


def _add_guard(generic: GenericOp, packed: SSAValue, at: Sequence[Size]) -> None:
    panel, *_, channel, lane = at
    usage = usage_of_channels(generic, packed)
    learned = learned_filters(generic, packed, usage)
    operands = (
        body().read(packed, at, scalar(0, f32)),
        body().read(usage, [channel], None),
        body().read(learned, [panel, lane], None),
    )
    body().add(GuardOp.create(operands=[operand.value for operand in operands]))


def _along_channels(convolution: Convolution, user: GenericOp, cpu: Cpu) -> SSAValue:
    """The samples as they are computed with, in a layout whose vectors run along the channels."""
    read = convolution.samples
    channel = convolution.channel[0]
    dtype = convolution.dtype
    type = tensor_type(read.source)
    axis = next(n for n, index in enumerate(read.indices) if channel in symbols_of(index))
    innermost, run = type.layout.block or (len(type.shape) - 1, 0)
    fills_vectors = dtype is f32 or run % (2 * cpu.lanes) == 0
    if axis == innermost and fills_vectors and type.dtype is type.dtype.compute:
        return read.source
    layout = Layout((axis, cpu.vector_bytes // dtype.bytes))
    return insert_copy(read.source, TensorType.of(type.shape, dtype).with_layout(layout), user)


def _pack_weights(generic: GenericOp, convolution: Convolution, width: int) -> SSAValue:
    """As `[panel, *taps, channel, lane]`. Integers have two channels side by side."""
    read = convolution.weights
    dtype = convolution.dtype
    column, filters = convolution.column
    channel, channels = convolution.channel
    inner = [channels, width] if dtype is f32 else [channels // 2, width, 2]

    def pack(panel: Size, *at: Size) -> Scalar:
        values = {axis.tap: index for axis, index in zip(convolution.axes, at, strict=False)}
        if dtype is f32:
            values[channel], lane = at[-2:]
        else:
            pair, lane, odd = at[-3:]
            values[channel] = 2 * pair + odd
        values[column] = panel * width + lane
        indices = [substitute(index, values) for index in read.indices]
        return body().read(read.source, indices, scalar(0, dtype))

    shape = [ceil_div(filters, width), *(axis.taps for axis in convolution.axes), *inner]
    return insert_for(generic, build_generic(TensorType.of(shape, dtype), pack))
