"""The schedule of attention on a CPU. Vectors run along the queries.

So keys and values are broadcast from wherever they lie, and the softmax needs no work across lanes.

    copy this task's queries, transposed
    for each block of keys:
        for a few keys at a time: scores = keys * queries, and the rest of the score on each
        raise each query's peak, and turn the scores into weights
        for a few features at a time: sums = sums * (what the peak has risen by) + values * weights
    the rest of the body, on the sums and the totals
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32
from xdsl.dialects.math import FmaOp
from xdsl.ir import Operation, SSAValue

from ...dialects.lin.analysis import ops_behind
from ...dialects.lin.ops import Loops
from ...dialects.lin.products import Attention, count_of
from ...dialects.sym.indexing import delinearize
from ...dialects.sym.size import Size, ceil_div, estimate, minimum, product
from ...passes.elementary import softmax_weight
from ...passes.tiling import tile_rows
from ...target import Target
from ..body import Body
from ..formulas import apply_formula, finite_peak
from ..generic_info import GenericInfo
from ..lanes import Lanes, vector_fold
from ..loop_builder import Values

VECTORS = 2
# A block's values stay in the L1 cache while each few features are summed.
TILES_OF_KEYS = 12


class AttentionSchedule:
    def __init__(self, info: GenericInfo, found: Attention, target: Target) -> None:
        self._info, self._found, self._lanes = info, found, target.lanes
        *outer, (self._query, self._queries) = found.queries
        self._outer = (*found.batch, *outer)
        self._vectors = min(VECTORS, -(-estimate(self._queries) // self._lanes))
        self._width, self._height = self._vectors * self._lanes, tile_rows(target, self._vectors)
        self._block = TILES_OF_KEYS * self._height
        self._features = estimate(count_of(found.features))
        self._grid = (*(extent for _, extent in self._outer), ceil_div(self._queries, self._width))
        self.tasks = product(self._grid)

    def emit(self, body: Body, task: Size) -> None:
        b, found = body.b, self._found
        position = zip(delinearize(task, self._grid), self._grid, strict=True)
        *outer, block = (b.let(index, extent) for index, extent in position)
        body = body.entering(self._info.nest(self._info.generic)).entering_loops(found.attend.loops)
        body = body.at(dict(zip((name for name, _ in self._outer), outer, strict=True)))
        self._first = block * self._width
        self._used = b.let(minimum(self._queries - self._first, self._width))
        self._head = self._info.nest(found.reduce)
        self._packed = b.stack(f32, estimate(count_of(self._head.loops)) * self._width)
        self._weights = b.stack(f32, self._block * self._width)
        self._sums = b.stack(f32, self._features * self._width)
        self._pack_queries(body.entering(self._head))
        b.repeat(
            self._features * self._vectors,
            lambda n: b.store(b.zero(f32, self._lanes), self._sums, n * self._lanes),
        )

        def step(number: Size, state: Values) -> Values:
            first = number * self._block
            count = b.let(minimum(count_of(found.attend.loops) - first, self._block))
            peaks = self._score(body, first, count, state[: self._vectors])
            shifts = [apply_formula(b, finite_peak, peak) for peak in peaks]
            scales = [self._weight(body, *pair) for pair in zip(state, shifts, strict=False)]
            totals = zip(state[self._vectors :], scales, strict=True)
            totals = self._weigh(body, count, shifts, [b.apply(arith.MulfOp, *t) for t in totals])
            self._add_values(body, first, count, scales)
            return [*peaks, *totals]

        start = [b.splat(b.constant(x, f32), self._lanes) for x in (-math.inf, 0)]
        start = [value for value in start for _ in range(self._vectors)]
        state = b.fold(ceil_div(count_of(found.attend.loops), self._block), start, step)
        self._finish(body, state[self._vectors :])

    def _behind(self, value: SSAValue) -> list[Operation]:
        return ops_behind(value, self._info.generic)

    def _evaluate(self, body: Body, value: SSAValue, at: Mapping[str, Size]) -> SSAValue:
        inner = body.at(at)
        inner.emit(self._behind(value))
        return inner.values[value]

    def _row(self, body: Body, memory: SSAValue, row: Size) -> Values:
        starts = range(0, self._width, self._lanes)
        return [body.b.load(memory, row * self._width + at, self._lanes) for at in starts]

    def _set_row(self, body: Body, memory: SSAValue, row: Size, vectors: Values) -> None:
        for number, vector in enumerate(vectors):
            body.b.store(vector, memory, row * self._width + number * self._lanes)

    def _tile(
        self, body: Body, count: Size, start: Values, step: Callable[[Size], tuple[Values, Values]]
    ) -> Values:
        """Add up `count` outer products of scalars and vectors, in registers."""

        def add(index: Size, totals: Values) -> Values:
            scalars, vectors = step(index)
            pairs = ((scalar, vector) for scalar in scalars for vector in vectors)
            return [body.b.apply(FmaOp, *pair, t) for pair, t in zip(pairs, totals, strict=True)]

        return body.b.fold(count, start, add)

    def _pack_queries(self, body: Body) -> None:
        """Lanes past the last query repeat it."""
        b, loops = body.b, self._head.loops

        def copy(lane: Size, term: Size) -> None:
            query = {self._query: self._first + minimum(lane, self._used - 1)}
            value = self._evaluate(body, self._found.query, query | _indices(term, loops))
            b.store(value, self._packed, term * self._width + lane)

        b.repeat(self._width, lambda lane: b.repeat(count_of(loops), lambda t: copy(lane, t)))

    def _score(self, body: Body, first: Size, count: Size, peaks: Values) -> Values:
        """Store the scores of a block, and return the new peaks."""
        b, found, [(name, _)] = body.b, self._found, self._found.attend.loops
        inside, head = body.entering(self._head), self._head.loops

        def tile(number: Size) -> None:
            rows = [number * self._height + row for row in range(self._height)]
            keys = [b.let(first + minimum(row, count - 1)) for row in rows]

            def step(term: Size) -> tuple[Values, Values]:
                at = _indices(term, head)
                scalars = [self._evaluate(inside, found.key, at | {name: key}) for key in keys]
                return scalars, self._row(body, self._packed, term)

            zeros = [b.zero(f32, self._lanes)] * (self._height * self._vectors)
            self._set_row(
                body, self._weights, rows[0], self._tile(body, count_of(head), zeros, step)
            )

        b.repeat(ceil_div(count, self._height), tile)
        ops = [op for op in self._behind(found.attend.score) if not found.reduce.is_ancestor(op)]
        whole = self._queries % self._width == 0
        lanes = [
            Lanes.first(b, self._lanes, self._lanes if whole else self._used - start)
            for start in range(0, self._width, self._lanes)
        ]

        def finish(row: Size, peaks: Values) -> Values:
            scores: Values = []
            for number, vector in enumerate(self._row(body, self._weights, row)):
                query = self._first + number * self._lanes + lanes[number].index
                at = body.at({name: first + row, self._query: query}, lanes[number])
                at.values[found.reduce.result] = vector
                at.emit(ops)
                scores.append(at.values[found.attend.score])
            self._set_row(body, self._weights, row, scores)
            return [_greater(body, *pair) for pair in zip(scores, peaks, strict=True)]

        return b.fold(count, peaks, finish)

    def _weight(self, body: Body, score: SSAValue, shift: SSAValue) -> SSAValue:
        return apply_formula(body.b, softmax_weight, body.b.apply(arith.SubfOp, score, shift))

    def _weigh(self, body: Body, count: Size, shifts: Values, totals: Values) -> Values:
        def step(row: Size, totals: Values) -> Values:
            scores = self._row(body, self._weights, row)
            weights = [self._weight(body, *pair) for pair in zip(scores, shifts, strict=True)]
            self._set_row(body, self._weights, row, weights)
            return [body.b.apply(arith.AddfOp, *pair) for pair in zip(totals, weights, strict=True)]

        return body.b.fold(count, totals, step)

    def _add_values(self, body: Body, first: Size, count: Size, scales: Values) -> None:
        b, found, [(name, _)] = body.b, self._found, self._found.attend.loops

        def tile(features: Sequence[Size]) -> None:
            def step(row: Size) -> tuple[Values, Values]:
                places = (_indices(f, found.features) | {name: first + row} for f in features)
                scalars = [self._evaluate(body, found.attend.value, at) for at in places]
                return scalars, self._row(body, self._weights, row)

            past = [
                b.apply(arith.MulfOp, *pair)
                for feature in features
                for pair in zip(self._row(body, self._sums, feature), scales, strict=True)
            ]
            self._set_row(body, self._sums, features[0], self._tile(body, count, past, step))

        # Heights that differ by at most one, so that no tile is thin.
        tiles = -(-self._features // self._height)
        least, taller = divmod(self._features, tiles)
        for start, number, height in (
            (0, taller, least + 1),
            (taller * (least + 1), tiles - taller, least),
        ):
            b.repeat(
                number, lambda n, s=start, h=height: tile([s + n * h + row for row in range(h)])
            )

    def _finish(self, body: Body, totals: Values) -> None:
        b, found = body.b, self._found
        *outer, (name, extent) = found.features
        self._set_row(body, self._weights, 0, totals)
        row = b.stack(f32, self._features + self._lanes)

        def query(lane: Size) -> None:
            b.repeat(
                self._features,
                lambda f: b.store(b.load(self._sums, f * self._width + lane), row, f),
            )
            total = b.load(self._weights, lane)

            def run(number: Size) -> None:
                def vector(index: Size, lanes: Lanes, _: Values) -> Values:
                    indices = {self._query: self._first + lane, name: index}
                    at = body.at(indices | _indices(number, tuple(outer)), lanes)
                    sums = b.load(row, number * extent + index - lanes.index, lanes.count)
                    at.values.update(zip(found.attend.results, (sums, total), strict=True))
                    at.emit(op for op in self._info.generic.body.ops if op is not found.attend)
                    return []

                vector_fold(b, extent, self._lanes, (), vector)

            b.repeat(count_of(tuple(outer)), run)

        b.repeat(self._used, query)


def _indices(position: Size, loops: Loops) -> dict[str, Size]:
    at = delinearize(position, [extent for _, extent in loops])
    return dict(zip((name for name, _ in loops), at, strict=True))


def _greater(body: Body, score: SSAValue, peak: SSAValue) -> SSAValue:
    """One instruction, which may drop a NaN. Its weight is NaN all the same."""
    b = body.b
    return b.apply(arith.SelectOp, b.compare_floats("ogt", score, peak), score, peak)
