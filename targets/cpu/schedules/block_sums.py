"""The sums of one register tile, where the packed factor is blocks of small codes.

    floats[row][vector] = 0
    for each block:
        prefetch this tile's share of the next panel
        integers[row][vector] = 0
        for each four bytes, and each plane of them:
            integers[row][vector] += dot(broadcast(bytes[row]), the plane's codes[vector])
        floats[row][vector] += the rest of the block's term, on the integers

Without an instruction for four bytes, a trip adds up pairs in 16 bits, and then widens its sums.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import i16, i32
from xdsl.ir import SSAValue

from ....analysis.code_blocks import CodeBlocks
from ....analysis.products import count_of
from ....dialects import loop
from ....dialects.sym.indexing import indices_in
from ....dialects.sym.size import Size, as_int
from ....lowering.kernels_to_loops.body import Body
from ....lowering.kernels_to_loops.lanes import Lanes
from ....lowering.kernels_to_loops.loop_builder import Values
from .panel_sums import PanelSums, Rows
from .tiles import Step, multiply


class BlockSums(PanelSums):
    @property
    def _form(self) -> CodeBlocks:
        assert self.product.blocks is not None
        return self.product.blocks

    def multiply(self, tile: Size, rows: Rows, is_staged: bool) -> None:
        b = self._body.b
        panel = self._panel
        blocks = self._form.blocks
        nest = self._info.nest(blocks)
        body = self._body.entering(nest)

        def block(number: Size, totals: Values) -> Values:
            at = body.at(indices_in(number, nest.loops))
            self._prefetch_block(at, tile, rows)
            places = [(row, column) for row in rows for column in panel.columns]
            terms = zip(places, self._integers(at, rows), totals, strict=True)
            return [self._add(at, *place, integers, total) for place, integers, total in terms]

        zeros = [b.zero(blocks.result.type, panel.lanes)] * (len(rows) * len(panel.columns))
        self._store(b.fold(count_of(nest.loops), zeros, block))

    def _integers(self, block: Body, rows: Rows) -> Values:
        b = block.b
        panel = self._panel
        body = self._in_sum(block)
        steps = self.product.steps
        count = len(rows) * len(panel.columns)

        def add_steps(first: Size, totals: Values) -> Values:
            def step(_: Size, offset: Size) -> Step:
                return self._step(body.at(indices_in(first + offset, steps)), rows, False)

            types = self.product.dot_types
            return multiply(b, totals, panel.unroll, step, unroll=panel.unroll, dot_types=types)

        def trip(number: Size, totals: Values) -> Values:
            if not self.product.sums_pairs:
                return add_steps(number * panel.unroll, totals)
            pairs = add_steps(number * panel.unroll, [b.zero(i16, 2 * panel.lanes)] * count)
            ones = b.splat(b.constant(1, i16), 2 * panel.lanes)
            widened = (b.pure(loop.DotOp, [pair, ones], totals[0].type) for pair in pairs)
            return list(map(partial(b.apply, arith.AddiOp), totals, widened))

        return b.fold(count_of(steps) // panel.unroll, [b.zero(i32, panel.lanes)] * count, trip)

    def _vectors(self, body: Body) -> Values:
        form = self._form
        vectors: Values = []
        for bytes in super()._vectors(body):
            at = body.at({})
            at.assume({form.code_read.result: bytes})
            vectors.append(at.evaluate(form.codes))
        return vectors

    def _add(
        self, body: Body, row: Mapping[str, Size], column: Size, integers: SSAValue, total: SSAValue
    ) -> SSAValue:
        """Add one block's term to a vector of totals."""
        form = self._form
        lanes = Lanes.first(body.b, self._panel.lanes, self._panel.lanes)
        at = body.at({**row, self._panel.name: column + lanes.index}, lanes)
        at.assume({form.terms.result: integers})
        behind = self._info.ops_behind(form.blocks.yielded)
        at.emit(op for op in behind if not form.blocks.is_ancestor(op))
        return at.accumulate(form.blocks, total)

    def _prefetch_block(self, block: Body, tile: Size, rows: Rows) -> None:
        start = self._in_sum(block).at({name: 0 for name, _ in self.product.steps})
        blocks = count_of(self._form.blocks.loops)
        for read in self.product.packed_reads:
            elements = self.product.panel_elements(read) // blocks
            self._prefetch(start, read, max(as_int(elements), 1), tile, rows)
