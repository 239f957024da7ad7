"""Copies a block of rows into scratch memory for `paired_terms`, and judges each.

A power of two brings each row to the size of the balanced weights. A pair's product then has a
rounding error like that of its own two terms, unless the row is uneven: not finite, extreme, or
with its weight on a few terms, or on terms whose weights are tiny.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i1, i32, i64
from xdsl.dialects.math import AbsFOp, FmaOp
from xdsl.ir import SSAValue

from ....dialects.lin.float_ops import BALANCED_SIZE, FULL_USAGE, BalancedOp
from ....dialects.sym.indexing import indices_in
from ....dialects.sym.size import Size, maximum, minimum, product
from ....lowering.kernels_to_loops.body import Body
from ....lowering.kernels_to_loops.lanes import Lanes, vector_fold
from ....lowering.kernels_to_loops.loop_builder import INDEX, Values
from .packed_product import PackedProduct
from .product_rows import Indices, ProductRows
from .tiles import reduce_each

# Within this range of a row's sum of squares, nothing that matters overflows or underflows.
LEAST_SQUARES = 2.0**-80
MOST_SQUARES = 2.0**80


def most_small_weights(depth: int) -> int:
    """In a balanced column."""
    return 3 + depth // 128


@dataclass(frozen=True)
class Staging:
    """The rows lie as `[stretch][tile][vector][row][lane]`, which is how they are read.

    The last stretch also holds the terms that fill no vector.
    """

    depth: int
    lanes: int
    pairs: int
    stretch: int
    height: int
    tiles: int

    @property
    def stretches(self) -> int:
        return -(self.depth // self.lanes // -self.stretch)

    @property
    def room(self) -> int:
        """The vectors of a row in one stretch."""
        return self.stretch + (self.depth % self.lanes != 0)

    @property
    def elements(self) -> int:
        return self.stretches * self.tiles * self.room * self.height * self.lanes

    @property
    def balanced_length(self) -> float:
        """The length of a scaled row, as a vector."""
        return BALANCED_SIZE * math.sqrt(self.depth)

    @property
    def least_credit(self) -> float:
        """An even row's magnitudes, each times its usage, add up to half its length."""
        return self.balanced_length * FULL_USAGE / 2

    @property
    def most_credit(self) -> float:
        """One term counts for so little of that, that not all can meet small weights."""
        return self.least_credit / (2 * most_small_weights(self.depth))

    @property
    def scratch_sizes(self) -> list[int]:
        return [8, 4 * self.elements, *[4 * self.tiles * self.lanes] * 2, 4 * self.tiles]


class StagedRows:
    """A block starts with a row of zeros, and its last row is repeated to fill the last tile."""

    def __init__(
        self, product: PackedProduct, weight: BalancedOp, staging: Staging, body: Body
    ) -> None:
        b = body.b
        self._product = product
        self._weight = weight
        self._staging = staging
        self._body = body
        self._b = b
        # One more than the number of the block that is there.
        self._tag = b.scratch(i64, 1)
        self.memory = b.scratch(f32, staging.elements)
        # For each tile, a vector with a lane for each row.
        self._pair_sums = b.scratch(f32, staging.tiles * staging.lanes)
        self._scales = b.scratch(f32, staging.tiles * staging.lanes)
        self._are_even = b.scratch(i32, staging.tiles)

    def start_of(self, stretch: Size, tile: Size, vector: Size) -> Size:
        staging = self._staging
        number = (stretch * staging.tiles + tile) * staging.room + vector
        return number * staging.height * staging.lanes

    def is_even(self, tile: Size) -> SSAValue:
        """Whether all its rows are."""
        return self._b.apply(arith.TruncIOp, self._b.load(self._are_even, tile), element=i1)

    def pair_sum_and_scale(self, tile: Size, row: Size) -> tuple[SSAValue, SSAValue]:
        """What the pairs add to each sum of a row, and what undoes the row's scaling."""
        place = tile * self._staging.lanes + row
        return self._b.load(self._pair_sums, place), self._b.load(self._scales, place)

    def fill(self, block: Size, rows: ProductRows, first: Size, count: Size) -> None:
        """Does nothing if the thread's last task had the same block."""
        b = self._b
        staging = self._staging

        def stage(tile: Size) -> None:
            places = (tile * staging.height + row for row in range(staging.height))
            numbers = (b.let(first + maximum(minimum(place, count) - 1, 0)) for place in places)
            self._scale(tile, *self._copy(tile, [rows.indices(number) for number in numbers]))

        def clear(_: Body, address: Size, sums: Values) -> Values:
            b.store(b.zero(f32, staging.lanes), self.memory, address)
            return sums

        held = b.bind(b.apply(arith.IndexCastOp, b.load(self._tag, 0), element=INDEX))
        with b.when(b.compare("ne", held, block + 1)):
            b.store(b.apply(arith.IndexCastOp, b.size(block + 1), element=i64), self._tag, 0)
            b.repeat(count // staging.height + 1, stage)
            self._fold_terms(0, 0, clear)

    def _fold_terms(
        self, tile: Size, count: int, step: Callable[[Body, Size, Values], Values]
    ) -> Values:
        """Passes some sums through `step(the body at a vector of terms, its address, the sums)`."""
        b = self._b
        staging = self._staging
        lanes = staging.lanes
        *outer, (inner, extent) = self._product.steps
        body = self._body.entering(self._body.info.nest(self._product.reduce))

        def vector(line: Size, index: Size, used: Lanes, sums: Values) -> Values:
            number = line * (extent // lanes) + b.ranges.simplify((index - used.index) // lanes)
            stretch = b.ranges.simplify(minimum(number // staging.stretch, staging.stretches - 1))
            address = self.start_of(stretch, tile, number - stretch * staging.stretch)
            return step(body.at({**indices_in(line, outer), inner: index}, used), address, sums)

        def line(number: Size, sums: Values) -> Values:
            return vector_fold(b, extent, lanes, sums, partial(vector, number))

        return b.fold(product(extent for _, extent in outer), [b.zero(f32, lanes)] * count, line)

    def _totals(self, vectors: Values) -> SSAValue:
        """A lane for each row."""
        return reduce_each(self._b, arith.AddfOp, vectors, self._staging.lanes)[0]

    def _copy(self, tile: Size, rows: Sequence[Indices]) -> tuple[SSAValue, SSAValue]:
        """Returns the sums of the rows' squares, and of the products of their pairs."""
        b = self._b
        lanes = self._staging.lanes
        neighbours = [lane ^ 1 for lane in range(lanes)]

        def step(at: Body, address: Size, sums: Values) -> Values:
            squares, products = sums[: len(rows)], sums[len(rows) :]
            for row, indices in enumerate(rows):
                value = b.splat(at.at(indices).evaluate(self._product.streamed), lanes)
                value = at.where_active(value, b.zero(f32, lanes))
                b.store(value, self.memory, address + row * lanes)
                squares[row] = b.apply(FmaOp, value, value, squares[row])
                if at.lanes and not at.lanes.mask:  # the last few terms are not paired
                    swapped = b.shuffle(value, value, neighbours)
                    products[row] = b.apply(FmaOp, value, swapped, products[row])
            return squares + products

        sums = self._fold_terms(tile, 2 * len(rows), step)
        signed = [b.apply(arith.MulfOp, each, self._signs()) for each in sums[len(rows) :]]
        return self._totals(sums[: len(rows)]), self._totals(signed)

    def _signs(self) -> SSAValue:
        """For the first lane of each pair, whether it is added or subtracted."""
        signs = [0.0] * self._staging.lanes
        for pair in range(self._staging.pairs):
            signs[2 * pair] = (-1.0) ** pair
        return self._b.vector([self._b.constant(sign, f32) for sign in signs])

    def _scale(self, tile: Size, squares: SSAValue, pair_sums: SSAValue) -> None:
        """Also notes whether the tile is even."""
        b = self._b
        staging = self._staging
        lanes = staging.lanes
        means = b.apply(arith.MulfOp, squares, b.constant(1 / staging.balanced_length**2, f32))
        scales = self._root_as_power_of_two(means)
        factors = self._reciprocal(scales)
        b.store(scales, self._scales, tile * lanes)
        pair_sums = b.apply(arith.MulfOp, b.apply(arith.MulfOp, pair_sums, factors), factors)
        b.store(pair_sums, self._pair_sums, tile * lanes)
        most = b.apply(arith.BitcastOp, b.constant(staging.most_credit, f32), element=i32)

        def credit(value: SSAValue, usage: SSAValue) -> SSAValue:
            used = b.apply(AbsFOp, b.apply(arith.MulfOp, value, usage))
            bits = b.apply(arith.MinUIOp, b.apply(arith.BitcastOp, used, element=i32), most)
            return b.apply(arith.BitcastOp, bits, element=f32)

        def step(at: Body, address: Size, sums: Values) -> Values:
            usage = at.evaluate(self._weight.usage)
            updated: Values = []
            for row, total in enumerate(sums):
                value = b.load(self.memory, address + row * lanes, lanes)
                value = b.apply(arith.MulfOp, value, b.shuffle(factors, factors, [row] * lanes))
                b.store(value, self.memory, address + row * lanes)
                updated.append(b.apply(arith.AddfOp, total, credit(value, usage)))
            return updated

        credits = self._totals(self._fold_terms(tile, staging.height, step))
        is_even = b.reduce_lanes("and", self._judge(squares, credits))
        b.store(b.apply(arith.ExtUIOp, is_even, element=i32), self._are_even, tile)

    def _judge(self, squares: SSAValue, credit: SSAValue) -> SSAValue:
        """A NaN fails each comparison. No credit underflows, so only zeros have none."""
        b = self._b
        is_spread = b.compare_floats("oge", credit, b.constant(self._staging.least_credit, f32))
        is_large = b.compare_floats("ogt", squares, b.constant(LEAST_SQUARES, f32))
        is_small = b.compare_floats("olt", squares, b.constant(MOST_SQUARES, f32))
        is_even = b.apply(arith.AndIOp, is_spread, b.apply(arith.AndIOp, is_large, is_small))
        return b.apply(arith.OrIOp, is_even, b.compare_floats("oeq", credit, b.zero(f32)))

    def _root_as_power_of_two(self, value: SSAValue) -> SSAValue:
        """Halves the exponent."""
        b = self._b
        bits = b.apply(arith.BitcastOp, value, element=i32)
        half = b.apply(arith.ShRUIOp, bits, b.constant(24, i32))
        exponent = b.apply(arith.AddiOp, half, b.constant(64, i32))
        moved = b.apply(arith.ShLIOp, exponent, b.constant(23, i32))
        return b.apply(arith.BitcastOp, moved, element=f32)

    def _reciprocal(self, power_of_two: SSAValue) -> SSAValue:
        b = self._b
        bits = b.apply(arith.BitcastOp, power_of_two, element=i32)
        negated = b.apply(arith.SubiOp, b.constant(254 << 23, i32), bits)
        return b.apply(arith.BitcastOp, negated, element=f32)
