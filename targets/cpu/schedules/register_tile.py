"""The register tile, for a contraction of which one factor is packed in panels.

The rows are all parallel loops that the packed factor does not vary along, flattened: the pixels
of a convolution, or the tokens of a batch. A task is one block of rows and one panel.

    for tile in block:                      # heights differ by at most one, so no tile is thin
        for each product: its sums, in registers; see `panel_sums` and `block_sums`
        for row, vector: the rest of the body, on those sums
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32

from ....analysis.columns import MIN_WIDTH, lanes_of_sum, plain_sum
from ....analysis.declined import Declined
from ....analysis.generics import reductions
from ....analysis.kernel_info import KernelInfo
from ....analysis.products import count_of
from ....dialects.lin.ops import ReduceOp
from ....dialects.lin.schedules import FieldValue, flag, loop_name, number, one_of
from ....dialects.sym.indexing import indices_in
from ....dialects.sym.size import Size, as_int, ceil_div, minimum
from ....lowering.kernels_to_loops.body import Body, is_float_sum
from ....lowering.kernels_to_loops.lanes import Lanes, vector_fold
from ....lowering.kernels_to_loops.loop_builder import LoopBuilder, Values
from ....processors import Cpu
from ...base import Target
from ...schedule import require
from .. import cost_model
from ..dots import steps_in_16_bits
from .block_sums import BlockSums
from .packed_product import PackedProduct, packing_of
from .panel_sums import LIMITS, Panel, PanelSums
from .tiles import MultiplyingSchedule, RowTiles, require_scratch, require_width

_NO_SUM = Declined("it is not one sum of products that reuses a factor")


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
    stage = number(0, 4096, "from so many tiles on, a task computes its panel once; 0 for never")

    @classmethod
    def select(cls, kernel: KernelInfo, target: Target[Cpu], given: Self | None) -> Self | Declined:
        if given is None:
            return Declined("no factor is packed")
        sums = reductions(kernel.generic)
        reduce = plain_sum(sums[0], kernel.generic) if sums else _NO_SUM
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
        products = schedule._products(kernel)
        product = products[0]
        sizes = cost_model.ProductSizes(
            product.row_count, product.depth, product.columns, product.element_bytes
        )
        vectors = schedule.width // schedule.lanes
        if product.blocks:
            schedule = schedule.filled(
                rows=cost_model.block_tile_rows(cpu, vectors),
                unroll=cost_model.block_unroll(
                    as_int(count_of(product.steps)), _most_steps(product)
                ),
            )
        schedule = schedule.filled(rows=cost_model.tile_rows(cpu, vectors))
        can_stage = all(_can_be_staged(x) and len(x.packed_reads) > 1 for x in products)
        panel_bytes = 4 * schedule.width * sum(product.depth for product in products)
        schedule = schedule.filled(
            stage=cost_model.staging_tiles(sizes, schedule.rows, panel_bytes) if can_stage else 0,
            unroll=cost_model.unroll_factor(product.steps[-1][1]),
            block=cost_model.tiles_per_block(sizes, product.streamed_read, schedule.rows, cpu),
            bands=cost_model.tile_bands(sizes, schedule.rows, cpu),
            ahead=cost_model.tiles_ahead(product.streamed_read, cpu),
            unroll_epilogue=len(kernel.generic.body.ops) <= cost_model.MAX_UNROLLED_EPILOGUE_OPS,
            grain=cost_model.grain(kernel),
        )
        if product.blocks or (product.element_bytes == 2 and is_float_sum(reduce)):
            return schedule.filled(prefetchers=cost_model.PREFETCHING_TILES_OF_NARROW_PANELS)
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
        first, *others = products = self._products(kernel)
        for product in products:
            product.require_panels(self.lanes)
            self._check_steps(product)
        is_alike = all((other.rows, other.batch) == (first.rows, first.batch) for other in others)
        require(is_alike, "its products differ in their rows")
        needs = (kernel.ops_behind(product.result) for product in products)
        is_apart = all(len(set(ops) & set(reductions(kernel.generic))) == 1 for ops in needs)
        require(is_apart, "one of its products needs another")
        if self.stage:
            reason = "only a factor that is float32, and takes arithmetic, is staged"
            require(all(map(_can_be_staged, products)), reason)
            sizes = (4 * self.width * as_int(product.depth) for product in products)
            require_scratch(sizes, "take a narrower panel, or stage = 0")

    def _check_steps(self, product: PackedProduct) -> None:
        steps = count_of(product.steps) if product.blocks else product.steps[-1][1]
        reason = f"unroll {self.unroll} does not divide the {steps} steps of the innermost loop"
        require(steps % self.unroll == 0, reason)
        if product.blocks:
            most = _most_steps(product)
            require(self.unroll <= most, f"a sum of 16 bits holds only {most} steps")
            blocks = as_int(count_of(product.blocks.blocks.loops))
            require(blocks <= LIMITS.plain, f"it sums more than {LIMITS.plain} blocks")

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
            "stage": (0, 1, 3),
        }

    def tasks(self, kernel: KernelInfo) -> Size:
        return math.prod(self._grid(self._products(kernel)[0]))

    def emit(self, body: Body, task: Size) -> None:
        products = self._products(body.info)
        first = products[0]
        *batch, block, panel = body.b.locate(task, self._grid(first))
        body = body.at(dict(zip(first.batch, batch, strict=True)))
        _Task(self, products, self._row_tiles(first), body, panel).emit(block)

    def _products(self, kernel: KernelInfo) -> list[PackedProduct]:
        sums = reductions(kernel.generic)
        require(sums, _NO_SUM.reason)
        return [PackedProduct(kernel, reduce, self.columns, self.width) for reduce in sums]

    def _row_tiles(self, product: PackedProduct) -> RowTiles:
        return RowTiles(product.row_count, self.rows, self.block, self.bands)

    def _grid(self, product: PackedProduct) -> list[Size]:
        panels = ceil_div(product.columns, self.width)
        return [*product.batch.values(), self._row_tiles(product).blocks, panels]


def _can_be_staged(product: PackedProduct) -> bool:
    return product.is_computed and product.packed.type == f32 and isinstance(product.depth, int)


def _most_steps(product: PackedProduct) -> int:
    """Of a block, in one trip."""
    assert product.blocks is not None
    if product.sums_pairs:
        return steps_in_16_bits(product.blocks.greatest)
    return as_int(count_of(product.steps))


class _Task:
    """Builds the loops for one panel."""

    def __init__(
        self,
        schedule: RegisterTile,
        products: list[PackedProduct],
        tiles: RowTiles,
        body: Body,
        panel: Size,
    ) -> None:
        self._schedule = schedule
        self._product = products[0]
        self._tiles = tiles
        self._body = body
        self._name = schedule.columns
        self._column = panel * schedule.width
        shape = schedule.width, schedule.lanes, schedule.rows, schedule.unroll
        prefetching = schedule.prefetchers, schedule.ahead
        place = Panel(self._name, self._column, *shape, *prefetching, bool(schedule.stage))
        self._sums = [(BlockSums if x.blocks else PanelSums)(x, place, body) for x in products]

    def emit(self, block: Size) -> None:
        b = self._body.b
        stage = self._schedule.stage
        is_staged = b.compare("ule", stage, self._tiles.count_in(b, block)) if stage else None
        if is_staged:
            with b.when(is_staged):
                for sums in self._sums:
                    sums.stage()

        def tile(number: Size, start: Size, height: Size) -> None:
            def multiply(from_scratch: bool) -> Values:
                run = partial(self._multiply, number, start, from_scratch)
                self._tiles.for_height(b, height, run)
                return []

            if is_staged:
                b.choose(is_staged, partial(multiply, True), partial(multiply, False))
            else:
                multiply(False)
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

    def _multiply(self, tile: Size, start: Size, is_staged: bool, height: int, used: Size) -> None:
        """For a tile of `height` rows. Those past the `used` ones repeat the last."""
        rows = [self._row(start + minimum(row, used - 1)) for row in range(height)]
        for sums in self._sums:
            sums.multiply(tile, rows, is_staged)

    def _finish(self, row: Size, indices: Mapping[str, Size]) -> None:
        b = self._body.b
        width = self._schedule.width
        columns = self._product.columns

        def vector(index: Size, lanes: Lanes, _: Values) -> Values:
            at = self._body.at({**indices, self._name: self._column + index}, lanes)
            place = row * width + index - lanes.index
            at.finish({x.product.result: b.load(x.memory, place, lanes.count) for x in self._sums})
            return []

        extent = width if columns % width == 0 else b.let(minimum(columns - self._column, width))
        count = self._schedule.lanes
        unroll = self._schedule.unroll_epilogue
        vector_fold(b, extent, count, (), vector, unroll=unroll, whole=columns % count == 0)
