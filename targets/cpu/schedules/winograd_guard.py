"""The test that a Winograd tile may be filtered, and the plain sums for one that may not.

Filtering mixes all samples of a tile, so each output gets the rounding errors of the largest. That
is harmless if the tile is even: if all its pixels are finite and of about the same magnitude, and
none is one-hot, which could leave an output with one tiny term.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial, reduce

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i1, i32
from xdsl.dialects.math import AbsFOp, FmaOp
from xdsl.ir import SSAValue

from ....dialects import loop
from ....dialects.lin.winograd import GuardOp
from ....dialects.sym.indexing import delinearize, linearize
from ....dialects.sym.size import Size, maximum, minimum
from ....dialects.sym.types import shaped_type
from ....lowering.kernels_to_loops.body import Body
from ....lowering.kernels_to_loops.lanes import Lanes, load
from ....lowering.kernels_to_loops.loop_builder import Values
from .tiles import Step, multiply, reduce_each
from .winograd_shape import WinogradShape

# The ratio of a tile's largest pixel to its smallest, up to which errors stay under 1e-4 of
# each output's own terms.
MAX_UNEVENNESS = 32.0
# A pixel counts as no more than this many times what it has outside its strongest lane.
MAX_CONCENTRATION = 32.0
# A pixel's magnitude is the sum of `|sample| * (1 + usage * USAGE_SCALE)` over its channels. No
# term of that is less than its sample, so none underflows, and below the limit no transform
# overflows.
USAGE_SCALE = 2.0**40
MAX_MAGNITUDE = 2.0**120

Indices = Mapping[str, Size]


class TileGuard:
    """A tile is given by its `corner`, the indices of its first output."""

    def __init__(self, shape: WinogradShape, guard: GuardOp) -> None:
        self._info = shape.kernel
        self._guard = guard
        self._lanes = shape.lanes
        self._input = shape.op.samples
        self._column = shape.column
        self._width = shape.width
        self._channel = shape.channel
        self._channels = shape.channels
        self._along = list(shape.tile)
        self._sample_names = [name for name, _ in shape.op.loops[1:]]
        self._samples = shape.points
        self._outputs, self._taps, self._strides = zip(*shape.op.geometry(), strict=True)

    def _at_sample(self, place: list[Size]) -> dict[str, Size]:
        return dict(zip(self._sample_names, place, strict=True))

    def has_learned_filters(self, body: Body, first: Size, count: Size) -> SSAValue:
        """Whether the terms of all these columns may be mixed."""
        b = body.b

        def step(column: Size, so_far: Values) -> Values:
            is_learned = body.at({self._column: first + column}).evaluate(self._guard.is_learned)
            return [b.apply(arith.AndIOp, so_far[0], is_learned)]

        return b.fold(count, [b.constant(1, i1)], step)[0]

    def is_even(self, body: Body, corner: Indices) -> SSAValue:
        b = body.b
        measure = partial(self._compare_pixels, body, corner)
        if tests := self._windows_meet_the_image(body, corner):
            all_meet = reduce(partial(b.apply, arith.AndIOp), tests)
            return b.choose(all_meet, measure, lambda: [b.zero(i1)])[0]
        return measure()[0]

    def _windows_meet_the_image(self, body: Body, corner: Indices) -> Values:
        """Padding is no pixel, but a window that holds nothing else must give exactly zero."""
        extents = dict(self._info.generic.loops)
        last_starts: list[Size] = []
        for name, outputs, stride in zip(self._along, self._outputs, self._strides, strict=True):
            last_starts.append(stride * (minimum(extents[name] - corner[name], outputs) - 1))
        first_ends = self._at_sample([taps - 1 for taps in self._taps])
        first = body.at({**corner, **first_ends, self._channel: self._channels - 1})
        last = body.at({**corner, **self._at_sample(last_starts), self._channel: 0})
        tests: Values = []
        for index, size in self._info.bounds_to_test(self._input):
            tests.append(body.b.compare("sge", first.resolve(index), 0))
            tests.append(body.b.compare("slt", maximum(last.resolve(index), 0), last.resolve(size)))
        return tests

    def _compare_pixels(self, body: Body, corner: Indices) -> Values:
        """Magnitudes are compared by their bits, by which a NaN is the largest."""
        b = body.b

        def bits(vector: SSAValue) -> SSAValue:
            return b.apply(arith.BitcastOp, vector, element=i32)

        def line(number: Size, extremes: Values) -> Values:
            least, most = extremes
            outer = delinearize(number, self._samples[:-1])
            places = [[*outer, last] for last in range(self._samples[-1])]
            parts = self._magnitudes(body, corner, places)
            totals = reduce_each(b, arith.AddfOp, parts, self._lanes)
            peaks = reduce_each(b, arith.MaxUIOp, [bits(part) for part in parts], self._lanes)
            for total, peak in zip(totals, peaks, strict=True):
                rest = b.apply(arith.SubfOp, total, b.apply(arith.BitcastOp, peak, element=f32))
                credit = b.apply(arith.MulfOp, rest, b.constant(MAX_CONCENTRATION, f32))
                credited = b.apply(arith.MinUIOp, bits(total), bits(credit))
                least = b.apply(arith.MinUIOp, least, credited)
                most = b.apply(arith.MaxUIOp, most, bits(total))
            return [least, most]

        start = [b.splat(b.constant(value, i32), self._lanes) for value in (-1, 0)]
        extremes = b.fold(math.prod(self._samples[:-1]), start, line)
        least, most = (
            b.apply(arith.BitcastOp, b.reduce_lanes(kind, vector), element=f32)
            for kind, vector in zip(("minui", "maxui"), extremes, strict=True)
        )
        allowed = b.apply(arith.MulfOp, least, b.constant(MAX_UNEVENNESS, f32))
        is_close = b.compare_floats("ole", most, allowed)
        is_moderate = b.compare_floats("ole", most, b.constant(MAX_MAGNITUDE, f32))
        return [b.apply(arith.AndIOp, is_close, is_moderate)]

    def _magnitudes(self, body: Body, corner: Indices, places: list[list[Size]]) -> Values:
        """For each pixel, a vector whose lanes add up to its magnitude."""
        b = body.b
        lanes = Lanes.first(b, self._lanes, self._lanes)

        def step(vector: Size, totals: Values) -> Values:
            at = body.at({**corner, self._channel: vector * self._lanes + lanes.index}, lanes)
            usage = at.evaluate(self._guard.usage)
            factor = b.apply(FmaOp, usage, b.constant(USAGE_SCALE, f32), b.constant(1, f32))
            samples = [self._nearest_sample(at.at(self._at_sample(place))) for place in places]
            return [
                b.apply(FmaOp, b.apply(AbsFOp, sample), factor, total)
                for sample, total in zip(samples, totals, strict=True)
            ]

        zeros = [b.zero(f32, self._lanes)] * len(places)
        return b.fold(self._channels // self._lanes, zeros, step)

    def _nearest_sample(self, at: Body) -> SSAValue:
        """In the padding, the nearest pixel stands in, which is in the same tile."""
        b = at.b
        type = shaped_type(self._input.source)
        tested = self._info.bounds_to_test(self._input)
        indices: list[Size] = []
        for axis in zip(self._input.indices, type.shape, strict=True):
            index, size = map(at.resolve, axis)
            if axis in tested:
                index = b.let(maximum(minimum(index, size - 1), 0), size)
            indices.append(index)
        address = b.ranges.simplify(type.address(indices))
        return load(b, at.values[self._input.source], address, at.lanes)

    def sum_plainly(
        self,
        body: Body,
        corner: Indices,
        first: Size,
        panels: Size,
        patch: SSAValue,
        outputs: SSAValue,
        row_length: int,
    ) -> None:
        """Fill `outputs[output][column]` for some panels, whose columns start at `first`."""
        b = body.b
        b.add(loop.CountOp.create())
        self._copy_samples(body, corner, patch)
        vectors = math.prod(self._outputs) * row_length // self._lanes
        b.repeat(vectors, lambda n: b.store(b.zero(f32, self._lanes), outputs, n * self._lanes))

        def add_tap(panel: Size, tap_number: Size, line_number: Size) -> None:
            tap = delinearize(tap_number, self._taps)
            line = delinearize(line_number, self._outputs[:-1])
            places = [[*line, last] for last in range(self._outputs[-1])]
            at = body.at(self._at_sample(list(tap)))
            sums = iter(self._multiply(at, first + panel * self._width, tap, places, patch))
            for place in places:
                start = linearize(place, self._outputs) * row_length + panel * self._width
                for offset in range(0, self._width, self._lanes):
                    total = b.load(outputs, start + offset, self._lanes)
                    b.store(b.apply(arith.AddfOp, total, next(sums)), outputs, start + offset)

        def add_panel(panel: Size) -> None:
            lines = math.prod(self._outputs[:-1])
            b.repeat(
                math.prod(self._taps), lambda tap: b.repeat(lines, partial(add_tap, panel, tap))
            )

        b.repeat(panels, add_panel)

    def _copy_samples(self, body: Body, corner: Indices, patch: SSAValue) -> None:
        """With their padding, as `patch[sample][channel]`."""
        b = body.b
        lanes = Lanes.first(b, self._lanes, self._lanes)

        def copy(sample: Size, vector: Size) -> None:
            place = self._at_sample(list(delinearize(sample, self._samples)))
            channel = vector * self._lanes
            at = body.at({**corner, **place, self._channel: channel + lanes.index}, lanes)
            value = b.splat(at.evaluate(self._input.result), self._lanes)
            b.store(value, patch, sample * self._channels + channel)

        vectors = self._channels // self._lanes
        b.repeat(math.prod(self._samples), lambda n: b.repeat(vectors, partial(copy, n)))

    def _multiply(
        self,
        body: Body,
        column: Size,
        tap: tuple[Size, ...],
        places: list[list[Size]],
        patch: SSAValue,
    ) -> Values:
        """One tap's sums over the channels, for some outputs and one panel."""
        b = body.b
        weights = self._guard.weights
        starts: list[Size] = []
        for place in places:
            axes = zip(place, self._strides, tap, strict=True)
            sample = [output * stride + offset for output, stride, offset in axes]
            starts.append(linearize(sample, self._samples) * self._channels)

        def step(channel: Size, _: Size) -> Step:
            at = body.at({self._column: column, self._channel: channel})
            address = at.resolve(self._info.address(weights))
            vectors = [
                b.load(at.values[weights.source], address + offset, self._lanes)
                for offset in range(0, self._width, self._lanes)
            ]
            return [b.load(patch, start + channel) for start in starts], vectors

        zeros = [b.zero(f32, self._lanes)] * (len(places) * self._width // self._lanes)
        return multiply(b, zeros, self._channels, step)
