"""Sees a contraction as a convolution that Winograd's filtering can compute."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import builtin
from xdsl.ir import SSAValue

from ...analysis.columns import Columns
from ...analysis.declined import Declined
from ...analysis.generics import constant_number, integer_range, ranges_in, read_of
from ...dialects.lin.ops import Loop, ReadOp, ReduceOp
from ...dialects.lin.winograd import MAX_POINTS, Filtering, can_filter, filtering
from ...dialects.sym.size import stride, symbol, symbols_of
from ...dialects.sym.types import tensor_type
from ...dtypes import DType, f32, i16
from ...processors import Cpu
from .dots import terms_per_step


@dataclass(frozen=True)
class Axis:
    """The window slides along the parallel loop `position`, and `tap` runs through it."""

    position: Loop
    tap: str
    taps: int
    stride: int
    is_causal: bool
    tile: int = 1

    @property
    def samples(self) -> int:
        return self.stride * (self.tile - 1) + self.taps


@dataclass(frozen=True)
class Convolution:
    """`channel` is the loop over the input's channels, and `column` that over the filters."""

    reduce: ReduceOp
    samples: ReadOp
    weights: ReadOp
    channel: tuple[str, int]
    column: tuple[str, int]
    axes: tuple[Axis, ...]
    images: int

    @property
    def dtype(self) -> DType:
        return f32 if self.samples.result.type == builtin.f32 else i16

    @property
    def tile(self) -> tuple[int, ...]:
        return tuple(axis.tile for axis in self.axes)

    @property
    def is_direct(self) -> bool:
        return all(size == 1 for size in self.tile)

    @property
    def points(self) -> int:
        """The products of a tile, for each channel and filter."""
        return math.prod(axis.samples for axis in self.axes)

    def filterings(self) -> list[Filtering]:
        return [filtering(a.tile, a.taps, a.stride, self.dtype is i16) for a in self.axes]

    def with_tile(self, tile: Sequence[int]) -> Convolution:
        """No floats are mixed along a causal axis, so that no output depends on later inputs."""
        axes = (
            replace(axis, tile=1 if axis.is_causal and self.dtype is f32 else size)
            for axis, size in zip(self.axes, tile, strict=True)
        )
        return replace(self, axes=tuple(axes))

    def objection(self) -> Declined | None:
        """Why filtering with this tile would be wrong or pointless."""
        if self.is_direct:
            return Declined("a tile of one output saves nothing, and a causal axis takes no other")
        if not all(can_filter(axis.tile, axis.taps, axis.stride) for axis in self.axes):
            return Declined(f"a tile would take over {MAX_POINTS} products along an axis")
        if self.dtype is i16 and not self._is_exact():
            return Declined("its integers could overflow")
        return None

    def _is_exact(self) -> bool:
        """Sums may wrap around on the way, but dividing by a power of two loses their top bits."""
        sample = max(map(abs, integer_range(self.samples.result)))
        weight = max(map(abs, integer_range(self.weights.result)))
        result = sample * weight * self.channel[1]
        for axis, matrices in zip(self.axes, self.filterings(), strict=True):
            sample *= abs(matrices.inputs).sum(axis=1).max()
            weight *= abs(matrices.weights).sum(axis=1).max()
            result *= axis.taps * (matrices.divisor & -matrices.divisor)
        return max(sample, weight) < 2**15 and result < 2**31


def has_a_window(columns: Columns) -> bool:
    """Whether a factor is read at a sum of a parallel and a reduced index."""
    parallel = set(columns.generic.symbols_inside()) - {columns.name}
    reduced = set(columns.reduce.symbols_inside())
    reads = filter(None, [read_of(columns.streamed), read_of(columns.packed)])
    used = (symbols_of(index) for read in reads for index in read.indices)
    return any(names & parallel and names & reduced for names in used)


def as_convolution(columns: Columns, constants: set[SSAValue], cpu: Cpu) -> Convolution | Declined:
    """With tiles of 1."""
    samples = read_of(columns.streamed)
    weights = read_of(columns.packed)
    terms = terms_per_step(columns.reduce, cpu)
    if not samples or not weights:
        return Declined("a factor is computed, and not just read")
    if columns.reduce.result.type != builtin.f32 and terms != 2:
        return Declined("it multiplies neither float32 nor pairs of 16-bit integers")
    if samples.padding and constant_number(samples.padding) != 0:
        return Declined("its padding is not zero")
    if samples.source in constants or weights.source not in constants:
        return Declined("its weights are not constant, or its input is")
    parallel_in_weights = symbols_of(*weights.indices) - set(columns.reduce.symbols_inside())
    if not isinstance(columns.extent, int) or parallel_in_weights != {columns.name}:
        return Declined("its filters are not the same for all images, or their number is open")
    window = _window(columns, samples)
    if isinstance(window, Declined):
        return window
    channel, axes = window
    if channel[1] % (cpu.lanes * terms):
        return Declined(f"its {channel[1]} channels are no multiple of {cpu.lanes * terms}")
    sliding = {columns.name, *(axis.position[0] for axis in axes)}
    others = (extent for name, extent in columns.generic.loops if name not in sliding)
    images = math.prod(extent for extent in others if isinstance(extent, int))
    column = columns.name, columns.extent
    return Convolution(columns.reduce, samples, weights, channel, column, axes, images)


def _window(columns: Columns, read: ReadOp) -> tuple[tuple[str, int], tuple[Axis, ...]] | Declined:
    """The loop over the channels, and the axes along which the window slides."""
    reduced = dict(columns.reduce.loops)
    parallel = dict(columns.generic.loops)
    from_data = ranges_in(columns.generic).extents.keys() - reduced.keys() - parallel.keys()
    used = [symbols_of(index) for index in read.indices]
    irregular = Declined("its window is dilated, or does not move evenly")
    no_window = Declined("it does not sum over channels and one or two axes of a window")
    if len(reduced) not in (2, 3):
        return no_window
    axes: list[Axis] = []
    channels: list[tuple[str, int]] = []
    for index, names, size in zip(read.indices, used, tensor_type(read.source).shape, strict=True):
        taps = names & reduced.keys()
        positions = names & parallel.keys()
        if columns.name in names:
            return Declined("it has groups")
        if names & from_data:
            return irregular
        if not taps:
            continue
        is_alone = all(sum(name in others for others in used) == 1 for name in taps | positions)
        if len(taps) > 1 or len(positions) > 1 or not is_alone:
            return irregular
        [tap] = taps
        count = reduced[tap]
        if stride(index, tap) != 1 or not isinstance(count, int):
            return irregular
        if not positions:
            channels.append((tap, count))
            continue
        [position] = positions
        step = stride(index, position)
        if not isinstance(step, int):
            return irregular
        ends_here = index == symbol(position) + symbol(tap) - (count - 1)
        is_causal = ends_here and parallel[position] == size
        axes.append(Axis((position, parallel[position]), tap, count, step, is_causal))
    if not channels:
        return Declined("its input has only one channel")
    if len(channels) != 1 or len(axes) + 1 != len(reduced):
        return no_window
    return channels[0], tuple(axes)
