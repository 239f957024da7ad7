"""Attention of a few queries on a CPU, at the speed at which the keys and values arrive.

A task has one head of keys, all queries that share it, and a part of the keys, which it reads where
they lie. Vectors run along a head's features, and for the softmax along the keys.

    copy the queries
    for each block of keys, and a few queries at a time, unless a mask hides it from them:
        for four keys at a time: scores = queries * keys, summed across the lanes
        for each query: the rest of its scores, its new peak, and its weights
        for a few vectors of features: sums = rescaled sums + weights * values

If the keys have several parts, each task leaves its peaks, totals and sums in common memory. The
last to arrive joins them in a fixed order, and runs the rest of the body.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32
from xdsl.dialects.math import FmaOp
from xdsl.ir import SSAValue

from ....analysis.kernel_info import KernelInfo
from ....analysis.products import count_of, only_read
from ....dialects import loop
from ....dialects.lin.ops import Loops
from ....dialects.loop import lanes_of
from ....dialects.sym.indexing import indices_in, linearize
from ....dialects.sym.size import Size, as_int, ceil_div, maximum, minimum, product
from ....dialects.sym.types import shaped_type
from ....lowering.kernels_to_loops.body import Body
from ....lowering.kernels_to_loops.formulas import apply_formula, finite_peak
from ....lowering.kernels_to_loops.lanes import Lanes
from ....lowering.kernels_to_loops.loop_builder import INDEX, LoopBuilder, Values
from ....processors import CACHE_LINE
from ...attention import attention_in, masks_of
from .masks import KeyBlock, is_shown
from .softmax import greater, scale_of_values, weight_of
from .tiles import Step, multiply, prefetch

# The keys of a block, which stay in the L1 cache while the queries take turns.
BLOCK = 32
# The keys whose products are summed across the lanes together.
QUAD = 4
# The vectors of features that one pass over a block's values sums.
FEATURE_VECTORS = 4

Indices = Mapping[str, Size]


@dataclass(frozen=True)
class Rows:
    """The fields of `#cpu.attention` that these loops follow."""

    few: int
    together: int
    least_keys: int
    slots: int
    transpose_keys: bool
    skip_hidden: bool

    def grid(self, kernel: KernelInfo) -> list[Size]:
        """The parts of the keys, and then the batch."""
        attention = attention_in(kernel)
        batch = count_of(attention.batch)
        worthwhile = count_of(attention.attend.loops) // self.least_keys
        parts = maximum(minimum(worthwhile, self.slots // maximum(batch, 1)), 1)
        return [parts, *(extent for _, extent in attention.batch)]

    def scratch_floats(self, kernel: KernelInfo) -> list[int]:
        """A word to spare, the queries, their scores, their records, and those of all tasks."""
        attention = attention_in(kernel)
        lanes = kernel.processor.lanes
        queries = self.few + self.together
        depth = _padded(attention.reduce.loops, lanes)
        record = _padded(attention.features, lanes) + 2 * lanes
        common = self.slots * self.few * record
        return [2, queries * depth, self.together * BLOCK, queries * record, common]


@dataclass(frozen=True)
class _Piece:
    """One vector of some loops: its first indices, its lanes in use, and its place when padded."""

    indices: Indices
    along: str
    used: int
    offset: int

    def at(self, body: Body, others: Indices, lanes: int) -> Body:
        vector = Lanes.first(body.b, lanes, self.used)
        first = self.indices[self.along]
        return body.at({**others, **self.indices, self.along: first + vector.index}, vector)


def _pieces(loops: Loops, lanes: int) -> list[_Piece]:
    *outer, (name, extent) = loops
    pieces: list[_Piece] = []
    for line in range(as_int(count_of(tuple(outer)))):
        for first in range(0, as_int(extent), lanes):
            used = min(as_int(extent) - first, lanes)
            pieces.append(
                _Piece(indices_in(line, outer) | {name: first}, name, used, len(pieces) * lanes)
            )
    return pieces


def _padded(loops: Loops, lanes: int) -> int:
    return len(_pieces(loops, lanes)) * lanes


class RowsTask:
    """A query's *record* is its sums, a vector of totals, and a vector of its peak."""

    def __init__(self, schedule: Rows, body: Body, task: Size) -> None:
        b = self._b = body.b
        kernel = self._info = body.info
        attention = self._attention = attention_in(kernel)
        self._schedule = schedule
        self._lanes = kernel.processor.lanes
        # Open loops go first, so that a query's indices take only divisions by numbers.
        self._query_loops = sorted(attention.queries, key=lambda loop: isinstance(loop[1], int))
        self._queries = count_of(attention.queries)
        self._key, self._keys = attention.attend.loops[0]
        self._masks = masks_of(attention, kernel) if schedule.skip_hidden else []
        self._terms = _pieces(attention.reduce.loops, self._lanes)
        self._features = _pieces(attention.features, self._lanes)
        self._depth = len(self._terms) * self._lanes
        self._total = len(self._features) * self._lanes
        self._peak = self._total + self._lanes
        self._record = self._peak + self._lanes

        self._grid = schedule.grid(kernel)
        self._grid[0] = self._parts = b.let(self._grid[0])
        self._task = task
        self._part, *batch = b.locate(task, self._grid)
        self._whole = body.entering(kernel.nest(kernel.generic))
        inside = self._whole.entering_loops((*attention.attend.loops, *attention.reduce.loops))
        self._body = inside.at(dict(zip(dict(attention.batch), batch, strict=True)))
        *own, common = schedule.scratch_floats(kernel)
        _, self._packed, self._scores, self._records = (b.scratch(f32, count) for count in own)
        self._common = b.common(f32, common)
        self._scale = scale_of_values(b, self._keys)

    def emit(self) -> None:
        b = self._b
        tiles = b.let(ceil_div(self._queries, self._schedule.together))
        b.repeat(tiles * self._schedule.together, self._start)
        first = b.let(self._part * self._keys // self._parts)
        end = b.let((self._part + 1) * self._keys // self._parts)

        def block(number: Size) -> None:
            start = b.let(first + number * BLOCK)
            count = b.let(minimum(end - start, BLOCK), BLOCK + 1)
            keys = KeyBlock(self._body, self._key, start, count)
            b.repeat(tiles, partial(self._attend_if_visible, keys))

        b.repeat(ceil_div(end - first, BLOCK), block)
        self._end()

    def _query_at(self, number: Size) -> Indices:
        """Those past the last query repeat it."""
        if self._queries % self._schedule.together != 0:
            number = self._b.let(minimum(number, self._queries - 1), self._queries)
        return indices_in(number, self._query_loops)

    def _vector(self, value: float) -> SSAValue:
        return self._b.splat(self._b.constant(value, f32), self._lanes)

    def _evaluate(self, piece: _Piece, value: SSAValue, indices: Indices) -> SSAValue:
        """With zeros in the lanes that are not in use."""
        at = piece.at(self._body, indices, self._lanes)
        return at.where_active(self._b.splat(at.evaluate(value), self._lanes), self._vector(0))

    def _start(self, query: Size) -> None:
        b = self._b
        indices = self._query_at(query)
        for piece in self._terms:
            terms = self._evaluate(piece, self._attention.query, indices)
            b.store(terms, self._packed, query * self._depth + piece.offset)
        for offset in range(0, self._record, self._lanes):
            first = self._vector(-math.inf if offset == self._peak else 0)
            b.store(first, self._records, query * self._record + offset)

    def _attend_if_visible(self, keys: KeyBlock, tile: Size) -> None:
        together = self._schedule.together
        queries = [tile * together + row for row in range(together)]
        if not self._masks:
            self._attend(queries, keys)
            return
        shown = partial(is_shown, self._masks)
        with self._b.when(keys.any(shown, together, lambda row: self._query_at(queries[0] + row))):
            self._attend(queries, keys)

    def _attend(self, queries: Sequence[Size], keys: KeyBlock) -> None:
        b = self._b
        multiply_keys = self._score_across if self._schedule.transpose_keys else self._score_along
        multiply_keys(queries, keys)
        rescalings = b.stack(f32, len(queries))

        def weigh(row: Size) -> None:
            b.store(self._weigh(row, queries[0] + row, keys), rescalings, row)

        b.repeat(len(queries), weigh)
        scales = [b.load(rescalings, row) for row in range(len(queries))]
        for start in range(0, len(self._features), FEATURE_VECTORS):
            pieces = self._features[start : start + FEATURE_VECTORS]
            self._add_values(queries, pieces, scales, keys)

    def _score_along(self, queries: Sequence[Size], keys: KeyBlock) -> None:
        """For keys whose features are neighbours. Those past the last repeat it."""
        b = self._b

        def quad(number: Size) -> None:
            four = [keys.first + minimum(number * QUAD + n, keys.count - 1) for n in range(QUAD)]
            sums = [[self._vector(0)] * QUAD for _ in queries]
            for piece in self._terms:
                rows = [
                    b.load(self._packed, q * self._depth + piece.offset, self._lanes)
                    for q in queries
                ]
                for n, key in enumerate(four):
                    self._prefetch(self._attention.key, piece, key)
                    terms = self._evaluate(piece, self._attention.key, {self._key: key})
                    for row, of_query in zip(rows, sums, strict=True):
                        of_query[n] = b.apply(FmaOp, row, terms, of_query[n])
            for row, of_query in enumerate(sums):
                b.store(_across_lanes(b, of_query), self._scores, row * BLOCK + number * QUAD)

        b.repeat(ceil_div(keys.count, QUAD), quad)

    def _score_across(self, queries: Sequence[Size], keys: KeyBlock) -> None:
        """For keys that are stored transposed."""
        b = self._b
        loops = self._attention.reduce.loops
        *outer, (_, extent) = loops
        padded = [*(size for _, size in outer), ceil_div(extent, self._lanes) * self._lanes]

        def vector(place: Size, at_keys: Body, _: Values) -> Values:
            def step(term: Size, _: Size) -> Step:
                indices = indices_in(term, loops)
                offset = linearize(list(indices.values()), padded)
                scalars = [b.load(self._packed, query * self._depth + offset) for query in queries]
                return scalars, [
                    b.splat(at_keys.at(indices).evaluate(self._attention.key), self._lanes)
                ]

            sums = multiply(b, [self._vector(0)] * len(queries), count_of(loops), step)
            for row, scores in enumerate(sums):
                b.store(scores, self._scores, row * BLOCK + place)
            return []

        keys.fold([], vector)

    def _prefetch(self, value: SSAValue, piece: _Piece, key: Size) -> None:
        """If a cache line starts at this piece, ask for its like in the next block."""
        read = only_read(value, self._info.generic)
        if read is None or piece.offset * shaped_type(read.source).dtype.bytes % CACHE_LINE:
            return
        at = self._body.at({**piece.indices, self._key: key + BLOCK})
        at.emit(op for op in self._info.ops_behind(read.result) if op is not read)
        prefetch(at, read)

    def _weigh(self, row: Size, query: Size, keys: KeyBlock) -> SSAValue:
        """Turn a row of products into weights. Returns what the query's earlier sums shrink by."""
        b = self._b
        attention = self._attention
        lanes = self._lanes
        record = query * self._record
        ops = self._info.ops_behind(attention.attend.score)
        indices = self._query_at(query)

        def score(place: Size, at_keys: Body, peaks: Values) -> Values:
            at = at_keys.at(indices)
            at.assume({attention.reduce.result: b.load(self._scores, row * BLOCK + place, lanes)})
            at.emit(op for op in ops if not attention.reduce.is_ancestor(op))
            scores = b.splat(at.values[attention.attend.score], lanes)
            scores = at.where_active(scores, self._vector(-math.inf))
            b.store(scores, self._scores, row * BLOCK + place)
            return [greater(b, scores, peaks[0])]

        old_peak = b.load(self._records, record + self._peak, lanes)
        [peaks] = keys.fold([old_peak], score)
        peak = _in_all_lanes(b, peaks, partial(greater, b))
        b.store(peak, self._records, record + self._peak)
        shift = apply_formula(b, finite_peak, peak)

        def weigh(number: Size, totals: Values) -> Values:
            place = row * BLOCK + number * lanes
            weights = weight_of(b, b.load(self._scores, place, lanes), shift)
            b.store(weights, self._scores, place)
            return [b.apply(arith.AddfOp, totals[0], weights)]

        [totals] = b.fold(ceil_div(keys.count, lanes), [self._vector(0)], weigh)
        scale = weight_of(b, old_peak, shift)
        self._add_to(record + self._total, scale, totals)
        return b.lane(scale, 0)

    def _add_to(self, place: Size, scale: SSAValue, added: SSAValue) -> None:
        """`records[place] = records[place] * scale + added`"""
        b = self._b
        earlier = b.load(self._records, place, self._lanes)
        b.store(b.apply(FmaOp, earlier, scale, added), self._records, place)

    def _add_values(
        self,
        queries: Sequence[Size],
        pieces: Sequence[_Piece],
        scales: Values,
        keys: KeyBlock,
    ) -> None:
        b = self._b
        value = self._attention.attend.value

        def step(key: Size, _: Size) -> Step:
            vectors: Values = []
            for piece in pieces:
                self._prefetch(value, piece, keys.first + key)
                features = self._evaluate(piece, value, {self._key: keys.first + key})
                vectors.append(b.apply(arith.MulfOp, features, self._scale))
            return [b.load(self._scores, row * BLOCK + key) for row in range(len(queries))], vectors

        zeros = [self._vector(0)] * (len(queries) * len(pieces))
        sums = iter(multiply(b, zeros, keys.count, step))
        for query, scale in zip(queries, scales, strict=True):
            for piece in pieces:
                self._add_to(query * self._record + piece.offset, scale, next(sums))

    def _end(self) -> None:
        b = self._b
        if self._parts == 1:
            b.repeat(self._queries, partial(self._finish, self._body))
            return

        def alone() -> Values:
            b.repeat(self._queries, partial(self._finish, self._body))
            return []

        b.choose(b.compare("eq", self._parts, 1), alone, self._hand_in)

    def _hand_in(self) -> Values:
        b = self._b
        floats = self._queries * self._record

        def copy(number: Size) -> None:
            vector = b.load(self._records, number * self._lanes, self._lanes)
            b.store(vector, self._common, self._task * floats + number * self._lanes)

        def join_all(number: Size) -> None:
            body = self._whole.at(b.locate_in(number, self._attention.batch))

            def join(query: Size) -> None:
                self._join(number * floats + query * self._record, query)
                self._finish(body, query)

            b.repeat(self._queries, join)

        b.repeat(floats // self._lanes, copy)
        earlier = b.bind(b.add(loop.ArriveOp.create(result_types=[INDEX])).results[0])
        with b.when(b.compare("eq", earlier + 1, product(self._grid))):
            b.repeat(product(self._grid[1:]), join_all)
        return []

    def _join(self, first: Size, query: Size) -> None:
        """Make one record of those that all parts have left, the first of them at `first`."""
        b = self._b
        step = product(self._grid[1:]) * self._queries * self._record

        def of_part(part: Size, offset: int) -> SSAValue:
            return b.load(self._common, first + part * step + offset, self._lanes)

        def raise_peak(part: Size, peaks: Values) -> Values:
            return [greater(b, of_part(part, self._peak), peaks[0])]

        [peak] = b.fold(self._parts, [self._vector(-math.inf)], raise_peak)
        shift = apply_formula(b, finite_peak, peak)
        offsets = range(0, self._peak, self._lanes)

        def add(part: Size, sums: Values) -> Values:
            scale = weight_of(b, of_part(part, self._peak), shift)
            pairs = zip(offsets, sums, strict=True)
            return [b.apply(FmaOp, of_part(part, offset), scale, total) for offset, total in pairs]

        joined = b.fold(self._parts, [self._vector(0)] * len(offsets), add)
        for offset, vector in zip([*offsets, self._peak], [*joined, peak], strict=True):
            b.store(vector, self._records, query * self._record + offset)

    def _finish(self, body: Body, query: Size) -> None:
        b = self._b
        attend = self._attention.attend
        record = query * self._record
        totals = b.load(self._records, record + self._total, self._lanes)
        total = b.apply(arith.MulfOp, b.reduce_lanes("add", totals), self._scale)
        results = {attend.total: total}
        if attend.peak_and_scale:
            peak = b.load(self._records, record + self._peak)
            results.update(zip(attend.peak_and_scale, (peak, self._scale), strict=True))
        for piece in self._features:
            sums = b.load(self._records, record + piece.offset, self._lanes)
            at = piece.at(body, indices_in(query, self._query_loops), self._lanes)
            at.finish({attend.sum: sums, **results})


def _across_lanes(b: LoopBuilder, vectors: Values) -> SSAValue:
    """The sum of each of four vectors, as one short vector. Shuffles stay within 16 bytes."""
    lanes = lanes_of(vectors[0].type) or 0

    def halved(first: SSAValue, second: SSAValue) -> SSAValue:
        """In each four lanes: two sums of neighbours of the first, and two of the second."""
        evens = [start + n for start in range(0, lanes, QUAD) for n in (0, 2, lanes, lanes + 2)]
        odds = [lane + 1 for lane in evens]
        return b.apply(
            arith.AddfOp, b.shuffle(first, second, evens), b.shuffle(first, second, odds)
        )

    sums = halved(halved(*vectors[:2]), halved(*vectors[2:]))
    while lanes > QUAD:
        lanes //= 2
        low, high = (b.shuffle(sums, sums, range(start, start + lanes)) for start in (0, lanes))
        sums = b.apply(arith.AddfOp, low, high)
    return sums


def _in_all_lanes(
    b: LoopBuilder, vector: SSAValue, combine: Callable[[SSAValue, SSAValue], SSAValue]
) -> SSAValue:
    lanes = lanes_of(vector.type) or 0
    for bit in range(lanes.bit_length() - 1):
        partners = [lane ^ (1 << bit) for lane in range(lanes)]
        vector = combine(b.shuffle(vector, vector, partners), vector)
    return vector
