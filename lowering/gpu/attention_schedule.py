"""The schedule of attention on a GPU. Each warp has 16 queries, and the block shares the keys.

fetch the queries
for each 32 keys:
    fetch them and their values
    scores = queries * keys, and the rest of the score on each
    raise each query's peak, and scale down what it has so far
    sums += exp(scores - peak) * values, with the weights passing through shared memory
the sums and the totals go through shared memory to the rest of the body
"""

from __future__ import annotations

import math
from functools import partial, reduce

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from ... import dtypes
from ...dialects.lin.analysis import ops_behind
from ...dialects.lin.products import Attention, count_of
from ...dialects.simt import WARP
from ...dialects.sym.indexing import delinearize
from ...dialects.sym.size import Size, ceil_div, estimate, minimum, product
from ...passes.approximate_math import gpu_exp
from ...passes.expand_narrow_types import encode
from ...passes.gpu.tiles import SQUARE
from ...target import Target
from ..body import Body
from ..formulas import apply_formula, finite_peak
from ..generic_info import GenericInfo
from ..loop_builder import Values
from .builder import BlockOfThreads
from .epilogue import Results
from .panels import ELEMENTS, ROW_BYTES, Factor, Panels, WarpTile

KEYS = 32
MAX_WARPS = 4
# The four threads that share a row of a square differ in these bits.
_QUAD = (1, 2)


class AttentionSchedule:
    def __init__(self, info: GenericInfo, found: Attention, target: Target) -> None:
        assert target.gpu is not None
        self._info, self._found, self._target, self._gpu = info, found, target, target.gpu
        matrix = found.reduce.matrix.data if found.reduce.matrix else ""
        self._dtype = dtypes.BY_NAME.get(matrix, dtypes.f32)
        depth = ROW_BYTES // self._dtype.bytes
        self._head_panels = -(-estimate(count_of(found.reduce.loops)) // depth)
        self._key_panels = KEYS // depth
        self._squares = -(-estimate(count_of(found.features)) // SQUARE)
        warps = min(MAX_WARPS, -(-estimate(count_of(found.queries)) // SQUARE))
        self._warps = max(n for n in (1, 2, 4) if n == 1 or (n <= warps and self._fits(n)))
        queries = ceil_div(count_of(found.queries), self._warps * SQUARE)
        self._grid = (*(extent for _, extent in found.batch), queries)
        self.tasks = product(self._grid)

    def _fits(self, warps: int) -> bool:
        rows = self._head_panels * (warps * SQUARE + KEYS)
        rows += self._key_panels * (warps + self._squares) * SQUARE
        return rows * ROW_BYTES <= self._gpu.shared_bytes

    def emit(self, body: Body, task: Size) -> None:
        b, found, info = body.b, self._found, self._info
        assert isinstance(b, BlockOfThreads)
        b.start(self._warps * WARP)
        position = zip(delinearize(task, self._grid), self._grid, strict=True)
        *batch, block = (b.let(index, extent) for index, extent in position)
        body = body.entering(info.nest(info.generic))
        body = body.at(dict(zip((name for name, _ in found.batch), batch, strict=True)))
        top, first = b.let(b.thread // WARP, self._warps) * SQUARE, block * self._warps * SQUARE
        warp = WarpTile(b, (top, 0), (1, self._squares), found.reduce.matrix)
        sums, totals = self._attend(body, warp, first)

        results = Results(b, f32, self._warps * SQUARE, self._squares * SQUARE)
        b.barrier()
        results.put(warp, sums)
        for half, total in enumerate(totals):
            row = warp.corners()[0][0] + 8 * half
            total = b.across_warp(total, _QUAD, partial(b.apply, arith.AddfOp))
            b.store(total, results.memory, results.address(row, results.columns))
        b.barrier()

        def take(at: Body, value: SSAValue, row: Size) -> None:
            total = b.load(results.memory, results.address(row, results.columns))
            at.values.update(zip(found.attend.results, (value, total), strict=True))
            at.emitted.add(found.attend)

        results.finish(body, (found.queries, found.features), (first, 0), take)

    def _attend(self, body: Body, warp: WarpTile, first: Size) -> tuple[Values, Values]:
        """This thread's sums, and its share of the totals of its two rows."""
        b, found, raw = warp.b, self._found, warp.matrix is not None
        body, head = body.entering_loops(found.attend.loops), self._info.nest(found.reduce)
        query = Factor(body.entering(head), found.query, found.queries, head.loops, raw)
        key = Factor(body.entering(head), found.key, found.attend.loops, head.loops, raw)
        value = Factor(body, found.attend.value, found.features, found.attend.loops, raw)
        queries = Panels.allocate(b, query.element, self._warps * SQUARE, self._head_panels)
        keys = Panels.allocate(b, key.element, KEYS, self._head_panels)
        values = Panels.allocate(b, value.element, self._squares * SQUARE, self._key_panels)
        weights = Panels.allocate(b, value.element, self._warps * SQUARE, self._key_panels)
        scoring = WarpTile(b, warp.first, (1, KEYS // SQUARE), warp.matrix)
        asynchronous = self._gpu.copies_asynchronously

        def fetch(factor: Factor, panels: Panels, count: int, row: Size, term: Size) -> None:
            def one(n: Size) -> None:
                for store in factor.fetch(panels[n], row, term + n * panels.depth, asynchronous):
                    store()

            b.repeat(count, one)

        def step(number: Size, state: Values) -> Values:
            peaks, totals, sums = state[:2], state[2:4], state[4:]
            b.barrier()
            fetch(key, keys, self._head_panels, number * KEYS, 0)
            fetch(value, values, self._key_panels, 0, number * KEYS)
            if asynchronous:
                b.commit()
                b.wait(0)
            b.barrier()
            products = b.fold(
                self._head_panels,
                scoring.zeros(f32),
                lambda n, t: scoring.multiply(queries[n], keys[n], t),
            )
            scales: Values = []
            for half in 0, 1:
                scores = self._scores(body, scoring, products, half, (first, number * KEYS))
                peaks[half], scale, total = self._weigh(b, scores, peaks[half], weights)
                totals[half] = b.apply(
                    arith.AddfOp, b.apply(arith.MulfOp, totals[half], scale), total
                )
                scales.append(scale)
            scale = b.vector([scales[row // 8] for row, _ in ELEMENTS])
            sums = [b.apply(arith.MulfOp, square, scale) for square in sums]
            b.barrier()
            sums = b.fold(
                self._key_panels, sums, lambda n, t: warp.multiply(weights[n], values[n], t)
            )
            return [*peaks, *totals, *sums]

        fetch(query, queries, self._head_panels, first, 0)
        start = [*[b.constant(-math.inf, f32)] * 2, *[b.zero(f32)] * 2, *warp.zeros(f32)]
        state = b.fold(ceil_div(count_of(found.attend.loops), KEYS), start, step)
        if asynchronous:  # the queries may be on their way still, if there is no key
            b.commit()
            b.wait(0)
        return state[4:], state[2:4]

    def _scores(
        self, body: Body, warp: WarpTile, products: Values, half: int, first: tuple[Size, Size]
    ) -> dict[tuple[Size, Size], SSAValue]:
        """The scores in one of this thread's two rows, by their place in the block."""
        b, found = warp.b, self._found
        [(name, keys)], queries = found.attend.loops, count_of(found.queries)
        ops = [
            op
            for op in ops_behind(found.attend.score, self._info.generic)
            if not found.reduce.is_ancestor(op)
        ]
        row = warp.corners()[0][0] + 8 * half
        query = b.let(minimum(first[0] + row, queries - 1), queries)
        at = delinearize(query, [extent for _, extent in found.queries])
        body = body.at({n: b.let(i, e) for (n, e), i in zip(found.queries, at, strict=True)})
        scores: dict[tuple[Size, Size], SSAValue] = {}
        for (_, left), square in zip(warp.corners(), products, strict=True):
            for lane, (down, across) in enumerate(ELEMENTS):
                if down == 8 * half:
                    position = first[1] + left + across
                    inner = body.at({name: b.let(minimum(position, keys - 1), keys)})
                    inner.values[found.reduce.result] = b.lane(square, lane)
                    inner.emit(ops)
                    choices = inner.values[found.attend.score], b.constant(-math.inf, f32)
                    exists = b.compare("ult", position, keys)
                    scores[row, left + across] = b.apply(arith.SelectOp, exists, *choices)
        return scores

    def _weigh(
        self,
        b: BlockOfThreads,
        scores: dict[tuple[Size, Size], SSAValue],
        old_peak: SSAValue,
        weights: Panels,
    ) -> tuple[SSAValue, SSAValue, SSAValue]:
        """Store a row's weights. Returns its peak, the factor for its past, and their total."""
        greater = partial(b.apply, arith.MaximumfOp)
        peak = b.across_warp(reduce(greater, scores.values(), old_peak), _QUAD, greater)
        shift = apply_formula(b, finite_peak, peak)
        shifted = b.apply(arith.SubfOp, b.vector([*scores.values(), old_peak]), shift)
        powers = apply_formula(b, gpu_exp, shifted)
        stored = powers
        if self._dtype is not dtypes.f32:
            stored = apply_formula(b, lambda x: encode(x, self._dtype, self._target), powers)
        for lane, (row, key) in list(enumerate(scores))[::2]:
            at = weights[key // weights.depth].address_of_term(row, key % weights.depth)
            b.store(
                b.shuffle(stored, stored, [lane, lane + 1]), weights.memory, b.ranges.simplify(at)
            )
        total = b.reduce_lanes("add", b.shuffle(powers, powers, range(len(scores))))
        return peak, b.lane(powers, len(scores)), total
