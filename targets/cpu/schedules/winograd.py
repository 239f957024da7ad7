"""The schedule of `lin.winograd`. Vectors run along the channels, so nothing is shuffled.

A row of the register tile is one Winograd tile. A task is a block of rows and a few panels, and a
thread that goes on with the same block finds its samples still in its scratch memory.

    unless they are there: samples[point][tile][channel] = the block's inputs, transformed
    for point, panel, register tile:
        sums[point][tile][column] = samples[point][tile] * weights[panel][point]
    for tile: transform its sums back, and run the rest of the body on each of its outputs

Where a guard objects to a tile or to the filters, `winograd_guard` makes the outputs instead.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from typing import Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i1, i64
from xdsl.ir import SSAValue

from ....analysis.declined import Declined
from ....analysis.kernel_info import KernelInfo
from ....dialects.lin.ops import AccessOp
from ....dialects.lin.schedules import FieldValue, flag, list_of, loop_name, number
from ....dialects.lin.winograd import MAX_POINTS, filtering, winograd_in
from ....dialects.sym.indexing import linearize
from ....dialects.sym.size import Size, ceil_div, maximum, minimum, product
from ....dtypes import i16
from ....lowering.kernels_to_loops.body import Body
from ....lowering.kernels_to_loops.lanes import Lanes, load, vector_fold
from ....lowering.kernels_to_loops.loop_builder import INDEX, Values
from ....processors import CACHE_LINE, SCRATCH_BYTES, Cpu
from ...base import Target
from ...schedule import require
from .. import cost_model
from .tiles import (
    MultiplyingSchedule,
    RowTiles,
    Step,
    multiply,
    prefetch,
    prefetch_share,
    require_scratch,
)
from .winograd_guard import TileGuard
from .winograd_shape import NOT_REWRITTEN, WinogradShape
from .winograd_transforms import exact_quotient, transform

# A tile's outputs for all columns of a task lie on the stack.
_MAX_COLUMNS = 512

Indices = dict[str, Size]


class Winograd(MultiplyingSchedule):
    """Winograd's filtering: transforms around a register tile for each point."""

    name = "cpu.winograd"

    columns = loop_name("the loop over the filters")
    width = number(1, 256, "the filters of a panel")
    tile = list_of(number(1, MAX_POINTS, "the outputs of a Winograd tile along each axis"))
    panels = number(1, 64, "the panels of a task")
    block = number(1, 64, "the most register tiles in a task")
    prefetchers = number(1, 64, "the register tiles that share the prefetching of weights")
    ahead = number(0, 64, "how many Winograd tiles early samples and results are prefetched")
    streams = list_of(flag("for each access of the epilogue to an image, whether to prefetch it"))
    skew = number(0, 1024, "spare elements between two points, in scratch memory")

    @classmethod
    def select(cls, kernel: KernelInfo, target: Target[Cpu], given: Self | None) -> Self | Declined:
        if not winograd_in(kernel.generic):
            return Declined(NOT_REWRITTEN)
        cpu = target.processor
        shape = WinogradShape(kernel)
        schedule = (given or cls.of()).filled(
            columns=shape.column,
            width=shape.width,
            tile=tuple(shape.tile.values()),
            rows=cost_model.tile_rows(cpu, shape.width // shape.lanes),
            panels=min(max(cost_model.WINOGRAD_COLUMNS // shape.width, 1), shape.panels),
            ahead=cost_model.WINOGRAD_TILES_AHEAD,
            streams=cost_model.streams(shape.image_accesses),
            skew=cost_model.SKEW,
            grain=cost_model.grain(kernel),
        )
        words = shape.channels // shape.terms + schedule.panels * shape.width
        tile_bytes = 4 * shape.point_count * words * schedule.rows
        room = SCRATCH_BYTES * 7 // 8 - 4 * shape.patch_elements  # the rest is for the skew
        block = min(
            cost_model.winograd_block(tile_bytes, shape.op.weights, cpu), room // tile_bytes
        )
        schedule = schedule.filled(block=max(block, 1))
        tiles = schedule.row_tiles(shape)
        return schedule.filled(
            prefetchers=cost_model.prefetching_tiles(tiles.tiles, tiles.blocks, tiles.rows)
        )

    def check(self, kernel: KernelInfo, target: Target[Cpu]) -> None:
        shape = WinogradShape(kernel)
        actual = self.changed(columns=shape.column, width=shape.width, tile=(*shape.tile.values(),))
        reason = (
            f"its weights are transformed for columns = {actual.columns}, width = {actual.width} "
            f"and tile = {list(actual.tile)}; set those before the pass winograd runs"
        )
        require(self == actual, reason)
        reason = f"a task has at most {_MAX_COLUMNS} columns, not {self.panels * self.width}"
        require(self.panels * self.width <= _MAX_COLUMNS, reason)
        accesses = len(shape.image_accesses)
        require(len(self.streams) == accesses, f"streams must have {accesses} items")
        sizes = [
            8,
            4 // shape.terms * shape.point_count * self.sample_plane(shape),
            4 * shape.point_count * self.sum_plane,
            8 * self.block * self.rows,
            4 * shape.patch_elements,
        ]
        require_scratch(sizes, "take fewer rows or a smaller block")

    def choices(self, kernel: KernelInfo) -> Mapping[str, Iterable[FieldValue]]:
        return {
            "rows": range(1, 15),
            "panels": (1, 2, 3, 4),
            "block": (1, 2, 4, 8),
            "prefetchers": (1, 2, 8),
            "ahead": (1, 2, 4),
            "streams": [(choice,) * len(self.streams) for choice in (True, False)],
            "skew": (0, 16, 48),
        }

    def sample_plane(self, shape: WinogradShape) -> int:
        """The elements of one point's samples."""
        return self.block * self.rows * shape.channels + self.skew * shape.terms

    @property
    def sum_plane(self) -> int:
        return self.block * self.rows * self.panels * self.width + self.skew

    def row_tiles(self, shape: WinogradShape) -> RowTiles:
        return RowTiles(product(extent for _, extent in shape.tile_loops), self.rows, self.block)

    def _grid(self, shape: WinogradShape) -> list[Size]:
        return [self.row_tiles(shape).blocks, ceil_div(shape.panels, self.panels)]

    def tasks(self, kernel: KernelInfo) -> Size:
        return product(self._grid(WinogradShape(kernel)))

    def emit(self, body: Body, task: Size) -> None:
        shape = WinogradShape(body.info)
        block, group = body.b.locate(task, self._grid(shape))
        _Task(self, shape, body, block, group * self.panels).emit()


class _Task:
    """Builds the loops for one block of rows, and for the panels from `first_panel` on."""

    def __init__(
        self, schedule: Winograd, shape: WinogradShape, body: Body, block: Size, first_panel: Size
    ) -> None:
        b = body.b
        self._schedule = schedule
        self._shape = shape
        self._body = body
        self._b = b
        self._block = block
        self._first_panel = first_panel
        self._first_column = first_panel * shape.width
        self._row_length = schedule.panels * shape.width
        self._tiles = schedule.row_tiles(shape)
        self._filters = [filtering(*axis, shape.terms > 1) for axis in shape.op.geometry()]
        self._guard = TileGuard(shape, shape.op.guard) if shape.op.guard else None

        factor = shape.op.samples.result.type
        total = shape.op.result.type
        # One more than the number of the block whose samples are in scratch memory.
        self._tag = b.scratch(i64, 1)
        self._samples = b.scratch(factor, shape.point_count * schedule.sample_plane(shape))
        self._sums = b.scratch(total, shape.point_count * schedule.sum_plane)
        if self._guard:
            self._is_even = b.scratch(i64, schedule.block * schedule.rows)
            self._patch = b.scratch(f32, shape.patch_elements)
        self._half_transformed = {
            type: b.stack(type, shape.point_count * shape.run)
            for type in dict.fromkeys([factor, total])
        }

    def emit(self) -> None:
        b = self._b
        shape = self._shape
        panels: Size = self._schedule.panels
        if shape.panels % self._schedule.panels != 0:
            panels = b.let(minimum(shape.panels - self._first_panel, panels))
        columns: Size = self._row_length
        if shape.columns % self._row_length != 0:
            columns = b.let(minimum(shape.columns - self._first_column, columns))
        is_learned = b.constant(1, i1)
        if self._guard:
            is_learned = self._guard.has_learned_filters(self._body, self._first_column, columns)
        with b.when(is_learned):
            held = b.bind(b.apply(arith.IndexCastOp, b.load(self._tag, 0), element=INDEX))
            with b.when(b.compare("ne", held, self._block + 1)):
                tag = b.apply(arith.IndexCastOp, b.size(self._block + 1), element=i64)
                b.store(tag, self._tag, 0)
                self._each_row(self._transform_inputs)
            b.repeat(shape.point_count, lambda at: b.repeat(panels, partial(self._multiply, at)))
        self._each_row(partial(self._finish, columns, is_learned))

    def _each_row(self, run: Callable[[Indices, Size, Size], None]) -> None:
        """Calls `run(the indices of a tile's first output, its register tile, its row)`."""
        b = self._b

        def row(tile: Size, start: Size, number: Size) -> None:
            at = b.locate_in(start + number, self._shape.tile_loops)
            corner = {name: index * self._shape.tile.get(name, 1) for name, index in at.items()}
            run(corner, tile, number)

        def register_tile(tile: Size, start: Size, height: Size) -> None:
            b.repeat(height, partial(row, tile, start))

        self._tiles.each_tile(b, self._block, register_tile)

    def _prefetch(self, access: AccessOp, indices: Indices) -> None:
        """Ask for the same place a few tiles on."""
        name, size = list(self._shape.tile.items())[-1]
        ahead = {name: indices[name] + self._schedule.ahead * size}
        prefetch(self._body.at(indices | ahead), access)

    def _sample_at(self, point: Size, tile: Size, row: Size, vector: Size) -> Size:
        """A register tile reads its samples in order."""
        shape = self._shape
        place = (tile * (shape.channels // shape.run) + vector) * self._schedule.rows + row
        return point * self._schedule.sample_plane(shape) + place * shape.run

    def _sum_at(self, point: Size, tile: Size, row: Size, column: Size) -> Size:
        place = (tile * self._schedule.rows + row) * self._row_length + column
        return point * self._schedule.sum_plane + place

    def _transform_inputs(self, corner: Indices, tile: Size, row: Size) -> None:
        b = self._b
        shape = self._shape
        samples = shape.op.samples
        lanes = Lanes.first(b, shape.run, shape.run)
        taps = [name for name, _ in shape.op.loops[1:]]

        def vector(is_inside: bool, number: Size) -> None:
            def read(*place: Size) -> SSAValue:
                indices = corner | dict(zip(taps, place, strict=True))
                channel = number * shape.run
                at = self._body.at(indices | {shape.channel: channel + lanes.index}, lanes)
                if not is_inside:
                    return at.evaluate(samples.result)
                self._prefetch(samples, indices | {shape.channel: channel})
                address = at.resolve(at.info.address(samples))
                return load(b, at.values[samples.source], address, lanes)

            def write(value: SSAValue, *point: Size) -> None:
                at = self._sample_at(linearize(point, shape.points), tile, row, number)
                b.store(b.splat(value, shape.run), self._samples, at)

            matrices = [axis.inputs for axis in self._filters]
            between = self._half_transformed[samples.result.type]
            transform(
                b, matrices, lambda *at: b.splat(read(*at), shape.run), write, between, shape.run
            )

        def all_channels(is_inside: bool) -> Values:
            b.repeat(shape.channels // shape.run, partial(vector, is_inside))
            return []

        if tests := self._tests_for_padding(corner):
            is_inside = reduce(partial(b.apply, arith.AndIOp), tests)
            b.choose(is_inside, partial(all_channels, True), partial(all_channels, False))
        else:
            all_channels(True)
        if self._guard:
            is_even = b.apply(arith.ExtUIOp, self._guard.is_even(self._body, corner), element=i64)
            b.store(is_even, self._is_even, tile * self._schedule.rows + row)

    def _tests_for_padding(self, corner: Indices) -> Values:
        """They all hold if a tile's first and last samples are inside the image."""
        op = self._shape.op
        first: Indices = {name: 0 for name, _ in op.loops}
        last: Indices = {name: extent - 1 for name, extent in op.loops}
        tests: Values = []
        for end in first, last:
            at = self._body.at(corner | end)
            for index, size in at.info.bounds_to_test(op.samples):
                tests.append(self._b.compare("ult", at.resolve(index), at.resolve(size)))
        return tests

    def _multiply(self, point: Size, panel: Size) -> None:
        def register_tile(tile: Size, _: Size, height: Size) -> None:
            run = partial(self._multiply_tile, point, panel, tile)
            self._tiles.for_height(self._b, height, lambda rows, _: run(rows))

        self._tiles.each_tile(self._b, self._block, register_tile)

    def _multiply_tile(self, point: Size, panel: Size, tile: Size, rows: int) -> None:
        """A trip of the loop takes one vector of channels."""
        b = self._b
        shape = self._shape
        vectors = shape.width // shape.lanes
        memory = self._body.values[shape.op.weights.source]
        weights_of_a_trip = shape.run * shape.width
        line = CACHE_LINE // 4 * shape.terms
        here = b.let(((self._first_panel + panel) * shape.point_count + point) * shape.plane)
        following = self._next_weights(here, point, panel)

        def prefetch_weights(trip: Size) -> None:
            start = following + trip * weights_of_a_trip
            lines = weights_of_a_trip // line
            prefetch_share(b, memory, start, lines, line, tile, self._schedule.prefetchers)

        def step(trip: Size, offset: Size) -> Step:
            channel = offset * shape.terms
            start = here + trip * weights_of_a_trip + channel * shape.width
            weights = [b.load(memory, start + n * shape.run, shape.run) for n in range(vectors)]
            places = (self._sample_at(point, tile, row, trip) + channel for row in range(rows))
            count = shape.terms if shape.terms > 1 else None
            return (b.load(self._samples, place, count) for place in places), weights

        totals = multiply(
            b,
            [b.zero(shape.op.result.type, shape.lanes)] * (rows * vectors),
            shape.channels // shape.terms,
            step,
            unroll=shape.lanes,
            before_trip=prefetch_weights,
            dot_types=(i16, i16) if shape.terms > 1 else None,
        )
        for position, total in enumerate(totals):
            row, vector = divmod(position, vectors)
            column = panel * shape.width + vector * shape.lanes
            b.store(total, self._sums, self._sum_at(point, tile, row, column))

    def _next_weights(self, here: Size, point: Size, panel: Size) -> Size:
        """Where the weights of the product after this one start. Conditions are sizes of 0 or 1."""
        points = self._shape.point_count
        plane = self._shape.plane
        panels = self._schedule.panels
        is_last_panel = minimum(maximum(panel + 2 - panels, 0), 1)
        is_last_point = (point + 1) // points
        goes_to_next_point = is_last_panel * (1 - is_last_point)
        goes_to_next_task = is_last_panel - goes_to_next_point
        next_panel = here + points * plane
        start = self._b.let(next_panel - goes_to_next_point * (panels * points - 1) * plane)
        return self._b.let(start - goes_to_next_task * (points - 1) * plane)

    def _finish(
        self, columns: Size, is_learned: SSAValue, corner: Indices, tile: Size, row: Size
    ) -> None:
        """Make a tile's outputs, as `outputs[place][column]`, and run the epilogue on them."""
        b = self._b
        shape = self._shape
        outputs = b.stack(shape.op.result.type, math.prod(shape.tile.values()) * self._row_length)

        def filtered() -> Values:
            vectors = ceil_div(columns, shape.lanes)
            b.repeat(vectors, partial(self._transform_sums, tile, row, outputs))
            return []

        def plain(guard: TileGuard) -> Values:
            panels = ceil_div(columns, shape.width)
            first = self._first_column
            guard.sum_plainly(
                self._body, corner, first, panels, self._patch, outputs, self._row_length
            )
            return []

        if self._guard:
            is_even = b.load(self._is_even, tile * self._schedule.rows + row)
            may_mix = b.apply(
                arith.AndIOp, is_learned, b.apply(arith.TruncIOp, is_even, element=i1)
            )
            b.choose(may_mix, filtered, partial(plain, self._guard))
        else:
            filtered()
        self._each_output(columns, corner, outputs)

    def _transform_sums(self, tile: Size, row: Size, outputs: SSAValue, vector: Size) -> None:
        b = self._b
        shape = self._shape
        column = vector * shape.lanes
        divisor = math.prod(axis.divisor for axis in self._filters)

        def read(*point: Size) -> SSAValue:
            at = self._sum_at(linearize(point, shape.points), tile, row, column)
            return b.load(self._sums, at, shape.lanes)

        def write(value: SSAValue, *place: Size) -> None:
            b.store(exact_quotient(b, value, divisor), outputs, self._output_at(place, column))

        matrices = [axis.results for axis in self._filters]
        between = self._half_transformed[shape.op.result.type]
        transform(b, matrices, read, write, between, shape.lanes)

    def _output_at(self, place: tuple[Size, ...], column: Size) -> Size:
        return linearize(place, list(self._shape.tile.values())) * self._row_length + column

    def _each_output(self, columns: Size, corner: Indices, outputs: SSAValue, *place: Size) -> None:
        """Loop along the axes of a tile that `place` has no index for yet, then over columns."""
        b = self._b
        shape = self._shape
        if len(place) < len(shape.tile):
            name, size = list(shape.tile.items())[len(place)]
            extent = dict(self._body.info.generic.loops)[name]
            count = size if extent % size == 0 else b.let(minimum(extent - corner[name], size))
            b.repeat(count, partial(self._each_output, columns, corner, outputs, *place))
            return
        offsets = zip(shape.tile, place, strict=True)
        indices = corner | {name: corner[name] + offset for name, offset in offsets}

        def vector(index: Size, lanes: Lanes, _: Values) -> Values:
            start = index - lanes.index
            for access, streams in zip(shape.image_accesses, self._schedule.streams, strict=True):
                if streams:
                    self._prefetch(access, indices | {shape.column: self._first_column + start})
            at = self._body.at(indices | {shape.column: self._first_column + index}, lanes)
            at.finish(
                {shape.op.result: b.load(outputs, self._output_at(place, start), lanes.count)}
            )
            return []

        whole = shape.columns % shape.lanes == 0
        vector_fold(b, columns, shape.lanes, (), vector, unroll=True, whole=whole)
