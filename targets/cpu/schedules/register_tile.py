"""The register tile, for a contraction of which one factor is packed in panels.

The rows are all parallel loops that the packed factor does not vary along, flattened: the pixels
of a convolution, or the tokens of a batch. A task is one block of rows and one panel.

    for tile in block:                      # heights differ by at most one, so no tile is thin
        acc[row][vector] = 0
        for k, the innermost loop unrolled:
            prefetch this tile's share of the next panel
            acc[row][vector] += broadcast(streamed[row, k]) * panel[k, vector]
        for row, vector: the rest of the body, on acc

A long sum of floats leaves the registers after each block of terms; see `sums`.
Where integer factors are packed in groups, a step takes two or four terms, as a dot product.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Self

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from ....analysis.columns import MIN_WIDTH, lanes_of_sum, plain_contraction
from ....analysis.declined import Declined
from ....analysis.kernel_info import KernelInfo
from ....dialects.lin.ops import ReadOp, ReduceOp
from ....dialects.lin.schedules import FieldValue, flag, loop_name, number, one_of
from ....dialects.sym.indexing import indices_in
from ....dialects.sym.size import Size, ceil_div, minimum, stride
from ....lowering.kernels_to_loops.body import Body, is_float_sum
from ....lowering.kernels_to_loops.lanes import Lanes, vector_fold
from ....lowering.kernels_to_loops.loop_builder import LoopBuilder, Values
from ....lowering.kernels_to_loops.sums import Blocks, Limits
from ....processors import CACHE_LINE, Cpu
from ...base import Target
from ...schedule import require
from .. import cost_model
from .packed_product import PackedProduct, packing_of
from .tiles import (
    MultiplyingSchedule,
    RowTiles,
    Step,
    multiply,
    prefetch,
    prefetch_share,
    require_width,
)

_LIMITS = Limits(plain=1024, block=256)

Rows = Sequence[Mapping[str, Size]]


class RegisterTile(MultiplyingSchedule):
    """A tile of rows by vectors in registers, which each step of the sum adds to."""

    name = "cpu.register_tile"
    is_tile = True

    columns = loop_name("the loop that the vectors run along")
    width = number(1, 256, "the columns of a panel, and so of a tile")
    lanes = one_of((2, 4, 8, 16, 32, 64), "the lanes of a vector")
    unroll = number(1, 16, "the steps of the innermost loop in one trip")
    block = number(1, 4096, "the most tiles in a task")
    bands = number(1, 64, "the number of blocks is a multiple of this")
    prefetchers = number(0, 64, "the tiles that share the prefetching of the next panel")
    ahead = number(0, 64, "how many tiles early the rows are prefetched, or 0 for never")
    unroll_epilogue = flag("whether the rest of the body is repeated for each vector")

    @classmethod
    def select(cls, kernel: KernelInfo, target: Target[Cpu], given: Self | None) -> Self | Declined:
        if given is None:
            return Declined("no factor is packed")
        reduce = plain_contraction(kernel.generic)
        if isinstance(reduce, Declined):
            return reduce
        schedule = given
        if not {"columns", "width"} <= given.values.keys():
            packing = packing_of(kernel, reduce)
            if isinstance(packing, Declined):
                return packing
            columns, width = packing
            schedule = schedule.filled(columns=columns, width=width)
        schedule = schedule.with_lanes(reduce, target)
        cpu = target.processor
        product = schedule._product(kernel)
        sizes = cost_model.ProductSizes(
            product.row_count, product.depth, product.columns, product.element_bytes
        )
        schedule = schedule.filled(rows=cost_model.tile_rows(cpu, schedule.width // schedule.lanes))
        schedule = schedule.filled(
            unroll=cost_model.unroll_factor(product.steps[-1][1]),
            block=cost_model.tiles_per_block(sizes, product.streamed_read, schedule.rows, cpu),
            bands=cost_model.tile_bands(sizes, schedule.rows, cpu),
            ahead=cost_model.tiles_ahead(product.streamed_read, cpu),
            unroll_epilogue=len(kernel.generic.body.ops) <= cost_model.MAX_UNROLLED_EPILOGUE_OPS,
            grain=cost_model.grain(kernel),
        )
        if product.element_bytes == 2 and is_float_sum(reduce):
            return schedule.filled(prefetchers=cost_model.PREFETCHING_TILES_OF_HALVES)
        if product.row_count == 1:  # each weight is read once, in order
            return schedule.filled(prefetchers=0)
        tiles = schedule._row_tiles(product)
        return schedule.filled(
            prefetchers=cost_model.prefetching_tiles(tiles.tiles, tiles.blocks, tiles.rows)
        )

    def with_lanes(self, reduce: ReduceOp, target: Target[Cpu]) -> Self:
        """The processor's lanes, or a half or a quarter of them for a narrow panel."""
        lanes = lanes_of_sum(reduce, target.processor.vector_bytes)
        if self.width >= MIN_WIDTH and lanes % self.width == 0:
            lanes = self.width
        schedule = self.filled(lanes=lanes)
        require_width(schedule.width, schedule.lanes, target)
        return schedule

    def check(self, kernel: KernelInfo, target: Target[Cpu]) -> None:
        require_width(self.width, self.lanes, target)
        product = self._product(kernel)
        product.require_panels(self.lanes)
        steps = product.steps[-1][1]
        reason = f"unroll {self.unroll} does not divide the {steps} steps of the innermost loop"
        require(steps % self.unroll == 0, reason)

    def choices(self, kernel: KernelInfo) -> Mapping[str, Iterable[FieldValue]]:
        return {
            "lanes": (4, 8, 16),
            "rows": range(1, 15),
            "unroll": (1, 2, 3, 4, 8),
            "block": (1, 4, 12, 40),
            "bands": (1, 2, 4),
            "prefetchers": (0, 2, 8),
            "ahead": (0, 1, 3),
            "unroll_epilogue": (True, False),
        }

    def tasks(self, kernel: KernelInfo) -> Size:
        return math.prod(self._grid(self._product(kernel)))

    def emit(self, body: Body, task: Size) -> None:
        product = self._product(body.info)
        *batch, block, panel = body.b.locate(task, self._grid(product))
        body = body.at(dict(zip(product.batch, batch, strict=True)))
        _Task(self, product, self._row_tiles(product), body, panel).emit(block)

    def _product(self, kernel: KernelInfo) -> PackedProduct:
        return PackedProduct(kernel, self.columns, self.width)

    def _row_tiles(self, product: PackedProduct) -> RowTiles:
        return RowTiles(product.row_count, self.rows, self.block, self.bands)

    def _grid(self, product: PackedProduct) -> list[Size]:
        panels = ceil_div(product.columns, self.width)
        return [*product.batch.values(), self._row_tiles(product).blocks, panels]


class _Task:
    """Builds the loops for one panel. A tile passes from the sum to the epilogue in `_sums`."""

    def __init__(
        self,
        schedule: RegisterTile,
        product: PackedProduct,
        tiles: RowTiles,
        body: Body,
        panel: Size,
    ) -> None:
        self._schedule = schedule
        self._product = product
        self._tiles = tiles
        self._body = body
        self._info = body.info
        self._name = schedule.columns
        self._column = panel * schedule.width
        self._sums = body.b.stack(product.reduce.result.type, schedule.rows * schedule.width)

    def emit(self, block: Size) -> None:
        b = self._body.b

        def tile(number: Size, start: Size, height: Size) -> None:
            self._tiles.for_height(b, height, partial(self._multiply, number, start))
            self._each_row(b, start, height, self._finish)

        self._tiles.each_tile(b, block, tile)

    def _row(self, number: Size) -> Mapping[str, Size]:
        return indices_in(number, self._product.rows.items())

    def _each_row(
        self,
        b: LoopBuilder,
        start: Size,
        count: Size,
        run: Callable[[Size, Mapping[str, Size]], None],
    ) -> None:
        """Where a row's indices would take a division by an open size, they count up instead."""
        moving = {name: extent for name, extent in self._product.rows.items() if extent != 1}
        if all(isinstance(extent, int) for extent in list(moving.values())[1:]):
            b.repeat(count, lambda row: run(row, self._row(start + row)))
            return
        first = self._row(start)

        def step(row: Size, values: Values) -> Values:
            indices = [b.bind(*pair) for pair in zip(values, moving.values(), strict=True)]
            run(row, {**first, **dict(zip(moving, indices, strict=True))})
            carry = b.size(1)
            following: Values = []
            for value, extent in reversed(list(zip(values, moving.values(), strict=True))):
                index = b.bind(b.apply(arith.AddiOp, value, carry))
                wraps = b.compare("eq", index, extent)
                following.insert(0, b.apply(arith.SelectOp, wraps, b.size(0), b.size(index)))
                carry = b.apply(arith.SelectOp, wraps, b.size(1), b.size(0))
            return following

        b.fold(count, [b.size(first[name]) for name in moving], step)

    def _multiply(self, tile: Size, start: Size, height: int, used: Size) -> None:
        """Fill `_sums` for a tile of `height` rows. Those past the `used` ones repeat the last."""
        b = self._body.b
        reduce = self._product.reduce
        unroll = self._schedule.unroll
        rows = [self._row(start + minimum(row, used - 1)) for row in range(height)]
        *outer, (inner, steps) = self._product.steps
        trips = [*(count for _, count in outer), steps // unroll]
        blocks = Blocks.of(trips, _LIMITS.in_steps_of(unroll)) if is_float_sum(reduce) else None

        def whole_loop(body: Body, depth: int, totals: Values) -> Values:
            if outer and depth == len(outer):
                self._prefetch_rows(body.at({self._name: self._column, inner: 0}), rows)
            if not blocks or depth != blocks.depth:
                return stretch(body, depth, 0, trips[depth], totals)

            def block(blocks: Blocks, first: Size, count: Size, totals: Values) -> Values:
                return self._add_block(blocks, stretch(body, depth, first, count, totals))

            return blocks.fold(b, trips[depth], totals, partial(block, blocks))

        def stretch(body: Body, depth: int, first: Size, count: Size, totals: Values) -> Values:
            def descend(index: Size, totals: Values) -> Values:
                return whole_loop(body.at({outer[depth][0]: first + index}), depth + 1, totals)

            def at(trip: Size, offset: Size) -> Body:
                return body.at({inner: (first + trip) * unroll + offset})

            if depth < len(outer):
                return b.fold(count, totals, descend)
            return multiply(
                b,
                totals,
                count * unroll,
                lambda trip, offset: self._step(at(trip, offset), rows),
                unroll=unroll,
                before_trip=lambda trip: self._prefetch_panel(at(trip, 0), inner, tile),
                dot_types=self._product.dot_types,
            )

        body = self._body.entering(self._info.nest(reduce))
        if self._product.group:
            body = body.at({self._product.group: 0})
        lanes = self._schedule.lanes
        zeros = [b.zero(reduce.result.type, lanes)] * (height * self._schedule.width // lanes)
        if blocks:
            self._store(zeros)
            whole_loop(body, 0, zeros)
        else:
            self._store(whole_loop(body, 0, zeros))

    def _store(self, totals: Values) -> None:
        for position, total in enumerate(totals):
            self._body.b.store(total, self._sums, position * self._schedule.lanes)

    def _add_block(self, blocks: Blocks, partials: Values) -> Values:
        """Add the registers to `_sums`. Returns what the next block starts from."""
        b = self._body.b
        lanes = self._schedule.lanes
        remainders: Values = []
        for position, partial_sum in enumerate(partials):
            so_far = b.load(self._sums, position * lanes, lanes)
            total, remainder = blocks.add(b, so_far, partial_sum)
            b.store(total, self._sums, position * lanes)
            remainders.append(remainder)
        return remainders

    def _step(self, body: Body, rows: Rows) -> Step:
        product = self._product
        count = self._schedule.lanes
        firsts = [self._column + offset for offset in range(0, self._schedule.width, count)]
        in_rows = (body.at({**row, self._name: self._column}) for row in rows)
        if product.group:
            streamed = product.streamed_read
            assert streamed is not None
            places = (body.at({self._name: first}) for first in firsts)
            vectors = [self._load_groups(at, product.packed_read, count) for at in places]
            return (self._load_groups(at, streamed, 1) for at in in_rows), vectors
        lanes = Lanes.first(body.b, count, count)
        places = (body.at({self._name: first + lanes.index}, lanes) for first in firsts)
        vectors = [at.evaluate(product.packed) for at in places]
        return (at.evaluate(product.streamed) for at in in_rows), vectors

    def _load_groups(self, at: Body, read: ReadOp, groups: int) -> SSAValue:
        address = at.resolve(self._info.address(read))
        count = groups * self._product.terms
        return at.b.load(at.values[read.source], address, count, constant=True)

    def _prefetch_rows(self, body: Body, rows: Rows) -> None:
        read = self._product.streamed_read
        moving = [name for name, extent in self._product.rows.items() if extent != 1]
        if not (self._schedule.ahead and read and moving) or self._product.gathers(read):
            return
        for row in rows:
            ahead = {moving[-1]: row[moving[-1]] + self._schedule.ahead * len(rows)}
            prefetch(body.at({**row, **ahead}), read)

    def _prefetch_panel(self, body: Body, inner: str, tile: Size) -> None:
        """For the lines that a trip reads, ask for a share of those one panel further on."""
        product = self._product
        read = product.packed_read
        if not self._schedule.prefetchers or product.gathers(read):
            return
        step = stride(self._info.address_in(self._info.nest(product.reduce), read), inner)
        elements = self._schedule.unroll * step if isinstance(step, int) else 0
        line = CACHE_LINE // product.element_bytes
        lines = math.ceil(max(elements, self._schedule.width) / line)
        here = body.at({self._name: self._column}).resolve(self._info.address(read))
        memory = body.values[read.source]
        ahead = here + product.panel_elements
        prefetch_share(body.b, memory, ahead, lines, line, tile, self._schedule.prefetchers)

    def _finish(self, row: Size, indices: Mapping[str, Size]) -> None:
        b = self._body.b
        width = self._schedule.width
        columns = self._product.columns

        def vector(index: Size, lanes: Lanes, _: Values) -> Values:
            at = self._body.at({**indices, self._name: self._column + index}, lanes)
            sums = b.load(self._sums, row * width + index - lanes.index, lanes.count)
            at.finish({self._product.reduce.result: sums})
            return []

        extent = width if columns % width == 0 else b.let(minimum(columns - self._column, width))
        count = self._schedule.lanes
        unroll = self._schedule.unroll_epilogue
        vector_fold(b, extent, count, (), vector, unroll=unroll, whole=columns % count == 0)
