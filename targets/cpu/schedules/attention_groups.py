"""Attention of many queries on a CPU. Vectors run along the queries.

So keys and values are broadcast, and the softmax needs no work across lanes. A task has a few
groups of queries, each as wide as the register tile. The heads that share their keys count as
queries too, so each key is read once for all of them.

    copy the queries, transposed
    for each block of keys that the masks show to some group:
        copy them and their values, in whichever direction they are contiguous
        for each such group:
            for a few keys at a time: scores = keys * queries, and the rest of the score on each
            raise each query's peak, and turn the scores into weights
            for a few features at a time: sums = rescaled sums + values * weights
        after many blocks: set the sums aside, and start again from zero
    the rest of the body, on the sums and the totals

A bias that differs from query to query must be gathered, unless it has one value in a whole block,
as a mask has in most. The values are scaled down as they are copied, and the totals at the end, so
that no sum overflows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i64
from xdsl.dialects.math import FmaOp
from xdsl.ir import SSAValue

from ....analysis.kernel_info import KernelInfo
from ....analysis.products import count_of
from ....dialects.lin.ops import Loops
from ....dialects.sym.indexing import indices_in
from ....dialects.sym.size import Size, as_int, ceil_div, minimum
from ....lowering.kernels_to_loops.body import Body
from ....lowering.kernels_to_loops.formulas import apply_formula, finite_peak
from ....lowering.kernels_to_loops.lanes import Lanes, vector_fold
from ....lowering.kernels_to_loops.loop_builder import INDEX, LoopBuilder, Values
from ...attention import attention_in, bias_of, masks_of
from .masks import HIDING_BIAS, LEAST_PEAK, KeyBlock, in_any_lane, is_above, is_shown, negated
from .softmax import greater, scale_of_values, weight_of
from .tiles import Matrix, Step, multiply
from .transposes import copy_transposed

# A sum is set aside after so many blocks, so that it does not grow until it rounds them away.
BLOCKS_PER_ROUND = 64


@dataclass(frozen=True)
class _State:
    """For each group of queries: the peak so far, and the total and the sums relative to it."""

    peaks: Matrix
    totals: Matrix
    sums: Matrix


@dataclass(frozen=True)
class Groups:
    """The fields of `#cpu.attention` that these loops follow."""

    vectors: int
    rows: int
    groups: int
    block: int
    unroll: int
    transpose_keys: bool
    transpose_values: bool
    skip_hidden: bool

    def grid(self, kernel: KernelInfo) -> list[Size]:
        attention = attention_in(kernel)
        groups = ceil_div(count_of(attention.queries), self.vectors * kernel.processor.lanes)
        return [*(extent for _, extent in attention.batch), ceil_div(groups, self.groups)]

    def scratch_floats(self, kernel: KernelInfo) -> list[int]:
        attention = attention_in(kernel)
        lanes = kernel.processor.lanes
        width = self.vectors * lanes
        keys = self.block * self.rows
        depth = as_int(count_of(attention.reduce.loops))
        features = as_int(count_of(attention.features))
        state = [*[self.groups * width] * 2, (self.groups * features + lanes) * width]
        queries = [(self.groups * depth + lanes) * width, (max(depth, features) + lanes) * width]
        copies = [(keys + lanes) * (size + lanes) for size in (depth, features)]
        return [*queries, (keys + 1) * width, *state, *state, *copies]


class GroupsTask:
    """Builds the loops for some groups of queries."""

    def __init__(self, schedule: Groups, body: Body, task: Size) -> None:
        b = body.b
        kernel = body.info
        attention = attention_in(kernel)
        self._schedule = schedule
        self._info = kernel
        self._attention = attention
        self._lanes = kernel.processor.lanes
        # Open loops go first, so that a query's indices take only divisions by numbers.
        self._query_loops = sorted(attention.queries, key=lambda loop: isinstance(loop[1], int))
        self._queries = count_of(attention.queries)
        self._key, self._keys = attention.attend.loops[0]
        self._head = kernel.nest(attention.reduce)
        self._masks = masks_of(attention, kernel) if schedule.skip_hidden else []
        self._bias = bias_of(attention, kernel) if schedule.skip_hidden else None
        self._vectors = schedule.vectors
        self._width = schedule.vectors * self._lanes
        self._height = schedule.rows
        self._block = schedule.block * schedule.rows
        self._depth = as_int(count_of(self._head.loops))
        self._features = as_int(count_of(attention.features))

        grid = schedule.grid(kernel)
        *batch, part = b.locate(task, grid)
        body = body.entering(kernel.nest(kernel.generic)).entering_loops(attention.attend.loops)
        self._body = body.at(dict(zip(dict(attention.batch), batch, strict=True)))
        parts = grid[-1]
        all_groups = ceil_div(self._queries, self._width)
        self._first_group = b.let(part * all_groups // parts)
        self._groups = b.let((part + 1) * all_groups // parts - self._first_group)

        self._packed = self._new_rows(schedule.groups * self._depth + self._lanes)
        longest = max(self._depth, self._features) + self._lanes
        self._by_query = Matrix(b, b.scratch(f32, self._width * longest), (longest, 1))
        self._weights = self._new_rows(self._block + 1)
        self._state = self._new_state()
        self._scale = scale_of_values(b, self._keys)

    def _new_rows(self, count: int) -> Matrix:
        """Each has an element for every query of a group."""
        b = self._body.b
        return Matrix(b, b.scratch(f32, count * self._width), (self._width, 1))

    def _new_state(self) -> _State:
        groups = self._schedule.groups
        return _State(
            peaks=self._new_rows(groups),
            totals=self._new_rows(groups),
            sums=self._new_rows(groups * self._features + self._lanes),
        )

    def emit(self) -> None:
        body = self._body
        b = body.b
        b.repeat(self._groups, partial(self._start, body.entering(self._head)))
        blocks = ceil_div(self._keys, self._block)
        if isinstance(blocks, int) and blocks <= BLOCKS_PER_ROUND:
            b.repeat(blocks, self._attend_to_block)
        else:
            self._in_rounds(b.let(blocks))
        b.repeat(self._groups, partial(self._finish, body))

    def _attend_to_block(self, number: Size) -> None:
        b = self._body.b
        first = number * self._block
        count = b.let(minimum(self._keys - first, self._block))
        block = KeyBlock(self._body, self._key, first, count)
        if not (self._masks or self._bias):
            b.repeat(self._groups, self._copied(block))
            return
        seeing = b.stack(i64, self._schedule.groups)

        def note(group: Size, found: Values) -> Values:
            """Adds the group to the list, which grows only if it sees a key."""
            b.store(
                b.apply(arith.IndexCastOp, b.size(group), element=i64), seeing, b.bind(found[0])
            )
            grown = b.apply(arith.AddiOp, found[0], b.size(1))
            return [b.apply(arith.SelectOp, self._sees_a_key(group, block), grown, found[0])]

        def listed(place: Size) -> Size:
            return b.bind(b.apply(arith.IndexCastOp, b.load(seeing, place), element=INDEX))

        found = b.bind(b.fold(self._groups, [b.size(0)], note)[0])
        with b.when(b.compare("ne", found, 0)):
            attend = self._copied(block)
            b.repeat(found, lambda place: attend(listed(place)))

    def _copied(self, block: KeyBlock) -> Callable[[Size], None]:
        """Copy a block's keys and values. Returns what makes a group attend to them."""
        body = self._body
        b = body.b
        attention = self._attention
        schedule = self._schedule
        count = block.count
        copy = partial(self._copy, block.first, count)
        in_head = body.entering(self._head)
        keys = copy(in_head, attention.key, self._head.loops, schedule.transpose_keys)
        value = attention.attend.value
        values = copy(body, value, attention.features, schedule.transpose_values, self._scale)

        def attend(group: Size) -> None:
            old_peaks = self._state.peaks.load(group, self._lanes)
            peaks = self._score(body, group, keys, block, old_peaks)
            self._state.peaks.store(group, peaks, self._lanes)
            shifts = [apply_formula(b, finite_peak, peak) for peak in peaks]
            scales = [weight_of(b, *pair) for pair in zip(old_peaks, shifts, strict=True)]
            self._weigh(b, group, count, shifts, scales)
            self._add_values(b, group, values, count, scales)

        return attend

    def _sees_a_key(self, group: Size, block: KeyBlock) -> SSAValue:
        """Whether any key of the block may have a weight for any query of the group."""
        b = self._body.b
        bias = self._bias
        if bias is None:
            return self._for_any(group, block, partial(is_shown, self._masks))
        # While all that a query has met is hidden too, hidden keys share its weight.
        peaks = self._state.peaks.load(group, self._lanes)
        are_low = [negated(b, is_above(b, peak, LEAST_PEAK)) for peak in peaks]
        has_a_low_peak = in_any_lane(b, reduce(partial(b.apply, arith.OrIOp), are_low))

        def may_count(at: Body) -> SSAValue:
            is_high = is_above(b, at.evaluate(bias), HIDING_BIAS)
            counts = b.apply(arith.OrIOp, is_high, has_a_low_peak)
            return b.apply(arith.AndIOp, is_shown(self._masks, at), counts)

        return self._for_any(group, block, may_count)

    def _for_any(self, group: Size, block: KeyBlock, test: Callable[[Body], SSAValue]) -> SSAValue:
        first, used = self._span(self._body.b, group)
        return block.any(test, used, lambda lane: self._query_at(first + lane))

    def _query_vectors(self, group: Size) -> list[tuple[dict[str, Size], Lanes]]:
        """The indices and the lanes of each vector of a group's queries."""
        b = self._body.b
        start, used = self._span(b, group)
        vectors: list[tuple[dict[str, Size], Lanes]] = []
        for offset in range(0, self._width, self._lanes):
            lanes = Lanes.first(
                b, self._lanes, self._lanes if used == self._width else used - offset
            )
            vectors.append((self._query_at(start + offset + lanes.index), lanes))
        return vectors

    def _in_rounds(self, blocks: Size) -> None:
        """Runs the blocks. If they take several rounds, `aside` gathers the sums of each."""
        b = self._body.b
        groups = self._groups
        state = self._state
        aside = self._new_state()
        has_rounds = b.compare("ult", BLOCKS_PER_ROUND, blocks)

        def gather(is_last: SSAValue, group: Size) -> None:
            peaks = state.peaks.load(group, self._lanes)
            shifts = [apply_formula(b, finite_peak, peak) for peak in peaks]
            pairs = zip(aside.peaks.load(group, self._lanes), shifts, strict=True)
            scales = [weight_of(b, *pair) for pair in pairs]
            aside.peaks.store(group, peaks, self._lanes)

            def add(source: Matrix, target: Matrix, row: Size) -> None:
                sums = self._rescaled(target, row, scales, source.load(row, self._lanes))
                target.store(row, sums, self._lanes)
                kept = [b.apply(arith.SelectOp, is_last, x, b.zero(f32)) for x in sums]
                source.store(row, kept, self._lanes)

            add(state.totals, aside.totals, group)
            first = group * self._features
            b.repeat(self._features, lambda row: add(state.sums, aside.sums, first + row))

        def one_round(number: Size) -> None:
            first = number * BLOCKS_PER_ROUND
            count = b.let(minimum(blocks - first, BLOCKS_PER_ROUND))
            b.repeat(count, lambda block: self._attend_to_block(first + block))
            with b.when(has_rounds):
                is_last = b.compare("ule", blocks, first + BLOCKS_PER_ROUND)
                b.repeat(groups, partial(gather, is_last))

        with b.when(has_rounds):
            b.repeat(groups, partial(self._clear, b, aside))
        b.repeat(ceil_div(blocks, BLOCKS_PER_ROUND), one_round)

    def _query_at(self, number: Size) -> dict[str, Size]:
        return indices_in(number, self._query_loops)

    def _span(self, b: LoopBuilder, group: Size) -> tuple[Size, Size]:
        """A group's first query, and how many it has."""
        first = (self._first_group + group) * self._width
        if self._queries % self._width == 0:
            return first, self._width
        return first, b.let(minimum(self._queries - first, self._width))

    def _start(self, body: Body, group: Size) -> None:
        """Lanes past the last query repeat it."""
        b = body.b
        first, used = self._span(b, group)

        rows = self._by_query
        *outer, (name, extent) = self._head.loops

        def vector(lane: Size, part: Size, index: Size, lanes: Lanes, _: Values) -> Values:
            query = self._query_at(first + minimum(lane, used - 1))
            at = body.at(query | indices_in(part, outer) | {name: index}, lanes)
            value = b.splat(at.evaluate(self._attention.query), lanes.count)
            b.store(value, rows.memory, rows.at(lane, part * extent + index - lanes.index))
            return []

        def line(lane: Size, part: Size) -> None:
            vector_fold(b, extent, self._lanes, (), partial(vector, lane, part))

        b.repeat(self._width, lambda lane: b.repeat(count_of(tuple(outer)), partial(line, lane)))
        # What this writes past the group's rows, the next group overwrites.
        packed = self._packed.from_row(group * self._depth)
        copy_transposed(b, rows, packed, self._width, self._depth, self._lanes)
        self._clear(b, self._state, group)

    def _clear(self, b: LoopBuilder, state: _State, group: Size) -> None:
        def fill(matrix: Matrix, value: float, row: Size) -> None:
            vector = b.splat(b.constant(value, f32), self._lanes)
            matrix.store(row, [vector] * self._vectors, self._lanes)

        b.repeat(self._features, lambda row: fill(state.sums, 0, group * self._features + row))
        fill(state.peaks, -math.inf, group)
        fill(state.totals, 0, group)

    def _copy(
        self,
        first: Size,
        count: Size,
        body: Body,
        value: SSAValue,
        loops: Loops,
        along_keys: bool,
        scale: SSAValue | None = None,
    ) -> Matrix:
        """A row for each of a block's keys. Strided rows would compete for a few cache sets."""
        b = body.b
        size = as_int(count_of(loops))
        memory = b.scratch(f32, (self._block + self._lanes) * (size + self._lanes))
        *outer, (name, extent) = loops
        if along_keys:
            matrix = Matrix(b, memory, (1, self._block + self._lanes))
            lines = extent
            length = count
        else:
            matrix = Matrix(b, memory, (size + -size % self._lanes, 1))
            lines = count
            length = extent

        def vector(line: Size, part: Size, index: Size, lanes: Lanes, _: Values) -> Values:
            key, column = (index, line) if along_keys else (line, index)
            at = body.at({self._key: first + key, name: column} | indices_in(part, outer), lanes)
            place = matrix.at(key, part * extent + column) - lanes.index
            copied = at.evaluate(value)
            if scale:
                copied = b.apply(arith.MulfOp, copied, scale)
            b.store(b.splat(copied, lanes.count), matrix.memory, place)
            return []

        def line(number: Size, part: Size) -> None:
            vector_fold(b, length, self._lanes, (), partial(vector, number, part))

        b.repeat(lines, lambda number: b.repeat(count_of(tuple(outer)), partial(line, number)))
        return matrix

    def _score(
        self, body: Body, group: Size, keys: Matrix, block: KeyBlock, peaks: Values
    ) -> Values:
        """Store the scores of a block, and return the new peaks. Rows past the end are ignored."""
        b = body.b
        attention = self._attention
        ops = self._info.ops_behind(attention.attend.score)
        vectors = self._query_vectors(group)
        count = block.count
        uniform = self._uniform_bias(group, block)

        def finish(given: Mapping[SSAValue, SSAValue], row: Size, peaks: Values) -> Values:
            scores: Values = []
            products = self._weights.load(row, self._lanes)
            for vector, (query, lanes) in zip(products, vectors, strict=True):
                at = body.at({self._key: block.first + row} | query, lanes)
                at.assume({attention.reduce.result: vector, **given})
                at.emit(op for op in ops if not attention.reduce.is_ancestor(op))
                scores.append(self._of_queries(at, at.values[attention.attend.score]))
            self._weights.store(row, scores, self._lanes)
            return [greater(b, *pair) for pair in zip(scores, peaks, strict=True)]

        def finish_rows(top: Size, peaks: Values, given: Mapping[SSAValue, SSAValue]) -> Values:
            rows = minimum(count - top, self._height)
            return b.fold(rows, peaks, lambda row, so_far: finish(given, top + row, so_far))

        def tile(number: Size, peaks: Values) -> Values:
            top = number * self._height

            def step(term: Size) -> Step:
                scalars = [keys[top + row, term] for row in range(self._height)]
                return scalars, self._packed.load(group * self._depth + term, self._lanes)

            zeros = [b.zero(f32, self._lanes)] * (self._height * self._vectors)
            self._weights.store(top, self._multiply(b, self._depth, zeros, step), self._lanes)
            with_bias = partial(finish_rows, top, peaks)
            if uniform is None:
                return with_bias({})
            return b.choose(uniform[0], partial(with_bias, uniform[1]), partial(with_bias, {}))

        return b.fold(ceil_div(count, self._height), peaks, tile)

    def _uniform_bias(
        self, group: Size, block: KeyBlock
    ) -> tuple[SSAValue, dict[SSAValue, SSAValue]] | None:
        """Whether the bias has one value for a whole group and block, and that value."""
        b = self._body.b
        bias = self._bias
        if bias is None:
            return None
        query = self._query_at(self._span(b, group)[0])
        first = self._body.at({self._key: block.first} | query).evaluate(bias)
        varies = self._for_any(
            group, block, lambda at: b.compare_floats("une", at.evaluate(bias), first)
        )
        return negated(b, varies), {bias: first}

    def _of_queries(self, at: Body, scores: SSAValue) -> SSAValue:
        """Lanes without a query get a score that keeps no block from being skipped."""
        return at.where_active(scores, at.b.zero(f32)) if self._bias else scores

    def _multiply(
        self, b: LoopBuilder, count: Size, totals: Values, step: Callable[[Size], Step]
    ) -> Values:
        unroll = self._schedule.unroll
        return multiply(b, totals, count, lambda trip, n: step(trip * unroll + n), unroll=unroll)

    def _weigh(
        self, b: LoopBuilder, group: Size, count: Size, shifts: Values, scales: Values
    ) -> None:
        """Two rows make one long vector, whose parts hide each other's latency."""
        lanes = 2 * self._width
        weights = self._weights
        shift = b.shuffle(shifts[0], shifts[-1], [lane % self._width for lane in range(lanes)])
        # An odd number of rows gets one more, which weighs nothing.
        no_score = b.splat(b.constant(-math.inf, f32), self._width)
        b.store(no_score, weights.memory, weights.at(count, 0))

        def step(pair: Size, total: Values) -> Values:
            both = weight_of(b, b.load(weights.memory, pair * lanes, lanes), shift)
            b.store(both, weights.memory, pair * lanes)
            halves = (b.shuffle(both, both, range(n, n + self._width)) for n in (0, self._width))
            return [b.apply(arith.AddfOp, total[0], b.apply(arith.AddfOp, *halves))]

        [total] = b.fold(ceil_div(count, 2), [b.zero(f32, self._width)], step)
        starts = range(0, self._width, self._lanes)
        parts = [b.shuffle(total, total, range(n, n + self._lanes)) for n in starts]
        totals = self._state.totals
        totals.store(group, self._rescaled(totals, group, scales, parts), self._lanes)

    def _rescaled(self, matrix: Matrix, row: Size, scales: Values, added: Values) -> Values:
        """`matrix[row] * scales + added`"""
        operands = zip(matrix.load(row, self._lanes), scales, added, strict=True)
        return [matrix.b.apply(FmaOp, *three) for three in operands]

    def _add_values(
        self, b: LoopBuilder, group: Size, values: Matrix, count: Size, scales: Values
    ) -> None:
        sums = self._state.sums

        def tile(start: int, height: int, number: Size) -> None:
            features = [start + number * height + row for row in range(height)]
            rows = [group * self._features + feature for feature in features]

            def step(key: Size) -> Step:
                return [values[key, f] for f in features], self._weights.load(key, self._lanes)

            zeros = [b.zero(f32, self._lanes)] * (height * self._vectors)
            products = self._multiply(b, count, zeros, step)
            for number, row in enumerate(rows):
                added = products[number * self._vectors : (number + 1) * self._vectors]
                sums.store(row, self._rescaled(sums, row, scales, added), self._lanes)

        # Heights that differ by at most one, so that no tile is thin.
        tiles = math.ceil(self._features / self._height)
        least, taller = divmod(self._features, tiles)
        b.repeat(taller, partial(tile, 0, least + 1))
        b.repeat(tiles - taller, partial(tile, taller * (least + 1), least))

    def _finish(self, body: Body, group: Size) -> None:
        b = body.b
        attention = self._attention
        attend = attention.attend
        first, used = self._span(b, group)
        *outer, (name, extent) = attention.features
        rows = self._by_query
        sums = self._state.sums.from_row(group * self._features)
        copy_transposed(b, sums, rows, self._features, self._width, self._lanes)

        def vector(lane: Size, part: Size, index: Size, lanes: Lanes, _: Values) -> Values:
            features = indices_in(part, outer) | {name: index}
            at = body.at(self._query_at(first + lane) | features, lanes)
            place = rows.at(lane, part * extent + index - lanes.index)
            sums = b.load(rows.memory, place, lanes.count)
            total = b.apply(arith.MulfOp, self._state.totals[group, lane], self._scale)
            results: dict[SSAValue, SSAValue] = {attend.sum: sums, attend.total: total}
            if attend.peak_and_scale:
                peak = self._state.peaks[group, lane]
                results.update(zip(attend.peak_and_scale, (peak, self._scale), strict=True))
            at.finish(results)
            return []

        def vectors(lane: Size, part: Size) -> None:
            vector_fold(b, extent, self._lanes, (), partial(vector, lane, part))

        b.repeat(used, lambda lane: b.repeat(count_of(tuple(outer)), partial(vectors, lane)))
