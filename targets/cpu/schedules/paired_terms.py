"""A register tile in which two terms take one multiplication and two additions:

    a0*b0 + a1*b1 = (a0 + b1) * (a1 + b0) - a0*a1 - b0*b1

That pays where adders would be idle. Every other pair is subtracted, as `-(a0 - b1) * (a1 - b0)`,
so that the sum does not drift. `staged_rows` sums each row's `a0*a1`, and a row of zeros at the
start of the block gives each column's `b0*b1`.

    unless they are there: stage the block's rows in scratch memory
    for each stretch of the terms, whose weights stay in the L1 cache:
        for tile: sums[tile] += its paired products
            after the last stretch, for row: take the two sums out, scale back, run the epilogue

It mixes terms. So a panel that is not balanced takes plain sums, and so does a tile with a
row that is uneven.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i1
from xdsl.dialects.math import FmaOp
from xdsl.ir import SSAValue

from ....analysis.generics import reads_behind
from ....analysis.kernel_info import KernelInfo
from ....dialects import loop
from ....dialects.lin.float_ops import BalancedOp
from ....dialects.lin.ops import ReadOp
from ....dialects.sym.indexing import linearize
from ....dialects.sym.size import (
    Size,
    as_int,
    ceil_div,
    maximum,
    minimum,
    substitute,
    symbol,
    symbols_of,
)
from ....lowering.kernels_to_loops.body import Body
from ....lowering.kernels_to_loops.lanes import Lanes
from ....lowering.kernels_to_loops.loop_builder import Values
from ....processors import CACHE_LINE
from ...schedule import IllegalScheduleError, require
from .packed_product import PackedProduct
from .panel_sums import Panel, PanelSums
from .product_rows import Indices, ProductRows
from .staged_rows import StagedRows, Staging
from .tiles import prefetch_share, require_scratch

# A longer sum would have to compensate the additions of its stretches.
MAX_DEPTH = 16384


@dataclass(frozen=True)
class Pairing:
    """The fields of a register tile with pairs, and how they divide the rows into blocks."""

    product: PackedProduct
    pairs: int
    stretch: int
    height: int
    tiles: int
    bands: int

    @property
    def _parts(self) -> Size:
        most = (self.tiles * self.height - 1) * self.bands
        return maximum(ceil_div(self.product.row_count, most), 1) * self.bands

    @property
    def block_rows(self) -> Size:
        """Those of each block but the last. With the row of zeros, they fill whole tiles."""
        rows = maximum(ceil_div(self.product.row_count, self._parts), 1)
        return ceil_div(rows + 1, self.height) * self.height - 1

    @property
    def blocks(self) -> Size:
        return ceil_div(self.product.row_count, self.block_rows)

    def staging(self, lanes: int) -> Staging:
        depth = as_int(self.product.depth)
        return Staging(depth, lanes, self.pairs, self.stretch, self.height, self.tiles)

    def check(self, kernel: KernelInfo, lanes: int, width: int) -> None:
        product = self.product
        op = product.packed.owner
        if not isinstance(op, BalancedOp):
            reason = "its weights are not balanced; set pairs before balance-weights runs"
            raise IllegalScheduleError(reason)
        require(2 * self.pairs <= lanes, f"{lanes} lanes hold only {lanes // 2} pairs")
        require(self.height <= lanes, f"with pairs, a tile has at most {lanes} rows")
        require(self.stretch, "pairs need a stretch")
        require(self.tiles * self.height > 1, "a block needs a row beside that of zeros")
        if objection := objection_to_pairs(product, kernel, lanes):
            raise IllegalScheduleError(objection)
        self._check_reads(op, kernel, width)
        sums = 4 * self.tiles * self.height * width
        sizes = [sums, *self.staging(lanes).scratch_sizes]
        require_scratch(sizes, "take fewer rows or a smaller block")

    def _check_reads(self, op: BalancedOp, kernel: KernelInfo, width: int) -> None:
        product = self.product
        name = product.column_name
        terms = set(product.reduce.symbols_inside())
        reason = "its weights are not laid out as balance-weights does"
        weight = op.weight.owner
        if not isinstance(weight, ReadOp) or weight.padding:
            raise IllegalScheduleError(reason)
        require(kernel.dependencies.of(op.scale) <= {name}, reason)
        require(kernel.dependencies.of(op.usage) <= terms, reason)
        require(kernel.dependencies.of(op.is_balanced) <= {name}, reason)
        flags = reads_behind(op.is_balanced, kernel.generic)
        require(all(map(product.is_same_in_a_panel, flags)), reason)
        names, extents = zip(*product.steps, strict=True)
        place = linearize([symbol(each) for each in names], extents) * width
        address = kernel.address_in(kernel.nest(product.reduce), weight)
        require(symbols_of(address - place) <= {name}, reason)
        require(substitute(address - place, {name: 0}) == 0, reason)


def objection_to_pairs(product: PackedProduct, kernel: KernelInfo, lanes: int) -> str | None:
    if not isinstance(product.depth, int) or not lanes <= product.depth <= MAX_DEPTH:
        return f"the length of its sum is not a number from {lanes} to {MAX_DEPTH}"
    if product.batch or product.column_name in kernel.dependencies.of(product.streamed):
        return "its panels do not all multiply the same rows"
    *outer, (_, inner) = product.steps
    if outer and inner % lanes != 0:
        return f"its terms lie in runs of {inner}, which do not fill vectors"
    return None


class PairedTask:
    """Builds the loops for one block of rows and one panel."""

    def __init__(
        self, product: PackedProduct, panel: Panel, pairing: Pairing, rows: ProductRows, body: Body
    ) -> None:
        b = body.b
        op = product.packed.owner
        assert isinstance(op, BalancedOp)
        self._product = product
        self._panel = panel
        self._pairing = pairing
        self._rows = rows
        self._body = body
        self._b = b
        self._op = op
        self._staging = pairing.staging(panel.lanes)
        self._staged = StagedRows(product, op, self._staging, body)
        self._sums = b.scratch(f32, pairing.tiles * pairing.height * panel.width)
        self._results = b.stack(f32, panel.rows * panel.width)
        self._start = body.at({panel.name: panel.first, **dict.fromkeys(self._terms, 0)})
        self._is_balanced = self._start.evaluate(op.is_balanced)

    @property
    def _terms(self) -> list[str]:
        return list(self._product.reduce.symbols_inside())

    def emit(self, block: Size) -> None:
        b = self._b
        pairing = self._pairing
        staging = self._staging
        most = b.let(pairing.block_rows)
        first = b.let(block * most)
        count = b.let(minimum(self._product.row_count - first, most))
        tiles = b.let(count // pairing.height + 1)
        is_staged = b.apply(arith.AndIOp, self._is_balanced, b.compare("ugt", count, 1))
        with b.when(is_staged):
            self._staged.fill(block, self._rows, first, count)
        all_stretches = b.size(staging.stretches)
        stretches = b.bind(b.apply(arith.SelectOp, is_staged, all_stretches, b.size(1)))

        def tile(stretch: Size, number: Size) -> None:
            is_even = b.choose(is_staged, lambda: [self._staged.is_even(number)], self._no)[0]
            has_the_zeros = b.apply(arith.AndIOp, is_staged, b.compare("eq", number, 0))
            with b.when(b.apply(arith.OrIOp, is_even, has_the_zeros)):
                self._multiply(stretch, number)
            with b.when(b.compare("eq", stretch + 1, stretches)):
                self._finish(number, first, count, is_even)

        b.repeat(stretches, lambda stretch: b.repeat(tiles, partial(tile, stretch)))

    def _multiply(self, stretch: Size, tile: Size) -> None:
        b = self._b
        panel = self._panel
        staging = self._staging
        whole, rest = divmod(staging.depth, panel.lanes)
        first = stretch * staging.stretch
        trips: Size = staging.stretch
        if whole % staging.stretch != 0:
            trips = b.let(minimum(whole - first, trips))

        def trip(number: Size, totals: Values) -> Values:
            self._prefetch(first + number, tile)
            terms = _Terms(self, first + number, self._staged.start_of(stretch, tile, number))
            return terms.add_all(totals, staging.pairs)

        def last_terms(totals: Values) -> Values:
            terms = _Terms(self, whole, self._staged.start_of(stretch, tile, trips))
            return b.fold(rest, totals, terms.add_one)

        count = self._pairing.height * len(panel.columns)
        totals = b.fold(trips, [b.zero(f32, panel.lanes)] * count, trip)
        if rest:
            is_last = b.compare("eq", stretch + 1, staging.stretches)
            totals = b.choose(is_last, partial(last_terms, totals), totals.copy)
        self._add_to_sums(totals, stretch, tile * count * panel.lanes)

    def _add_to_sums(self, totals: Values, stretch: Size, start: Size) -> None:
        b = self._b
        lanes = self._panel.lanes
        places = [start + number * lanes for number in range(len(totals))]

        def with_earlier_sums() -> Values:
            earlier = (b.load(self._sums, place, lanes) for place in places)
            return list(map(partial(b.apply, arith.AddfOp), totals, earlier))

        if self._staging.stretches > 1:
            totals = b.choose(b.compare("eq", stretch, 0), totals.copy, with_earlier_sums)
        for total, place in zip(totals, places, strict=True):
            b.store(total, self._sums, place)

    def weights(self, term: Size) -> Values:
        memory, start = self._weights_at(term)
        offsets = range(0, self._panel.width, self._panel.lanes)
        return [self._b.load(memory, start + offset, self._panel.lanes) for offset in offsets]

    def _weights_at(self, term: Size) -> tuple[SSAValue, Size]:
        read = self._op.weight.owner
        assert isinstance(read, ReadOp)
        start = self._start.resolve(self._body.info.address(read))
        return self._body.values[read.source], start + term * self._panel.width

    def _prefetch(self, vector: Size, tile: Size) -> None:
        """Ask for a share of the weights that lie one stretch further on."""
        panel = self._panel
        if panel.prefetchers:
            memory, start = self._weights_at((vector + self._staging.stretch) * panel.lanes)
            line = CACHE_LINE // 4
            lines = as_int(ceil_div(panel.lanes * panel.width, line))
            prefetch_share(self._b, memory, start, lines, line, tile, panel.prefetchers)

    def _finish(self, tile: Size, first: Size, count: Size, is_even: SSAValue) -> None:
        """Run the epilogue on a tile's rows. Place 0 of a block is the row of zeros."""
        b = self._b
        panel = self._panel
        top = b.let(maximum(tile * panel.rows, 1))
        height = b.let(minimum((tile + 1) * panel.rows, count + 1) - top)
        start = b.let(first + top - 1)
        with b.when(b.apply(arith.XOrIOp, is_even, b.constant(1, i1))):
            self._sum_plainly(tile, start, height)

        def row(number: Size, indices: Indices) -> None:
            place = number * panel.width
            with b.when(is_even):
                vectors = self._unpaired(tile, top - tile * panel.rows + number)
                for position, vector in enumerate(vectors):
                    b.store(vector, self._results, place + position * panel.lanes)
            self._rows.finish(indices, {self._product.result: self._results}, place)

        self._rows.each(start, height, row)

    def _no(self) -> Values:
        return [self._b.zero(i1)]

    def _vectors(self, memory: SSAValue, start: Size) -> Values:
        offsets = range(0, self._panel.width, self._panel.lanes)
        return [self._b.load(memory, start + offset, self._panel.lanes) for offset in offsets]

    def _unpaired(self, tile: Size, row: Size) -> Values:
        b = self._b
        panel = self._panel
        lanes = Lanes.first(b, panel.lanes, panel.lanes)
        of_row, row_scale = self._staged.pair_sum_and_scale(tile, row)
        sums = self._vectors(self._sums, (tile * panel.rows + row) * panel.width)
        results: Values = []
        for total, of_column, column in zip(
            sums, self._vectors(self._sums, 0), panel.columns, strict=True
        ):
            at = self._body.at({panel.name: column + lanes.index}, lanes)
            total = b.apply(arith.SubfOp, b.apply(arith.SubfOp, total, of_column), of_row)
            total = b.apply(arith.MulfOp, total, row_scale)
            results.append(b.apply(arith.MulfOp, total, at.evaluate(self._op.scale)))
        return results

    def _sum_plainly(self, tile: Size, start: Size, height: Size) -> None:
        """Fill `_results` for a tile. A single row, as in a decoder's step, has its own loop."""
        b = self._b

        def multiply(count: int, is_balanced: bool) -> Values:
            last = maximum(height - 1, 0)
            rows = [self._rows.indices(start + minimum(row, last)) for row in range(count)]
            body = self._body.at({})
            body.assume({self._op.is_balanced: b.constant(int(is_balanced), i1)})
            panel = replace(self._panel, ahead=0, prefetchers=4 if count > 1 else 0)
            PanelSums(self._product, panel, body, self._results).multiply(tile, rows, False)
            return []

        def rows(count: int) -> Values:
            if count > 1:
                b.add(loop.CountOp.create())
            scaled, as_they_are = (partial(multiply, count, each) for each in (True, False))
            return b.choose(self._is_balanced, scaled, as_they_are)

        if isinstance(self._product.row_count, int):
            rows(self._panel.rows)
        else:
            b.choose(b.compare("eq", height, 1), partial(rows, 1), partial(rows, self._panel.rows))


class _Terms:
    """One vector of terms, for all rows of a tile. Its pairs are its first lanes."""

    def __init__(self, task: PairedTask, vector: Size, staged: Size) -> None:
        self._task = task
        self._b = task._b
        self._lanes = task._panel.lanes
        self._first = vector * self._lanes
        self._staged = staged

    def add_all(self, totals: Values, pairs: int) -> Values:
        """The plain terms come between the pairs, so that all units have work."""
        plain = range(2 * pairs, self._lanes)
        for pair in range(pairs):
            totals = self._add_pair(2 * pair, totals, subtracts=pair % 2 == 1)
            for term in plain[pair::pairs]:
                totals = self.add_one(term, totals)
        return totals

    def add_one(self, term: Size, totals: Values) -> Values:
        weights = self._task.weights(self._first + term)
        updated: Values = []
        for row in range(len(totals) // len(weights)):
            scalar = self._scalar(row, term)
            for weight in weights:
                updated.append(self._b.apply(FmaOp, scalar, weight, totals[len(updated)]))
        return updated

    def _add_pair(self, term: int, totals: Values, subtracts: bool) -> Values:
        b = self._b
        weights = [self._task.weights(self._first + term + n) for n in (0, 1)]
        updated: Values = []
        for row in range(len(totals) // len(weights[0])):
            a0, a1 = (self._scalar(row, term + n) for n in (0, 1))
            for b0, b1 in zip(*weights, strict=True):
                if subtracts:
                    factors = b.apply(arith.SubfOp, b1, a0), b.apply(arith.SubfOp, a1, b0)
                else:
                    factors = b.apply(arith.AddfOp, a0, b1), b.apply(arith.AddfOp, a1, b0)
                updated.append(b.apply(FmaOp, *factors, totals[len(updated)]))
        return updated

    def _scalar(self, row: int, term: Size) -> SSAValue:
        return self._b.load(self._task._staged.memory, self._staged + row * self._lanes + term)
