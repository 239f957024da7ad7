"""The rows of a register tile's product: their indices, and the epilogue of one."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from ....dialects.sym.indexing import indices_in
from ....dialects.sym.size import Size, minimum
from ....lowering.kernels_to_loops.body import Body
from ....lowering.kernels_to_loops.lanes import Lanes, vector_fold
from ....lowering.kernels_to_loops.loop_builder import Values
from .packed_product import PackedProduct
from .panel_sums import Panel

Indices = Mapping[str, Size]


class ProductRows:
    def __init__(self, product: PackedProduct, panel: Panel, body: Body, unrolls: bool) -> None:
        self._product = product
        self._panel = panel
        self._body = body
        self._unrolls = unrolls

    def indices(self, number: Size) -> Indices:
        return indices_in(number, self._product.rows.items())

    def each(self, start: Size, count: Size, run: Callable[[Size, Indices], None]) -> None:
        """Calls `run(the number of a row after start, its indices)`.

        Where the indices would take a division by an open size, they count up instead.
        """
        b = self._body.b
        moving = {name: extent for name, extent in self._product.rows.items() if extent != 1}
        if all(isinstance(extent, int) for extent in list(moving.values())[1:]):
            b.repeat(count, lambda row: run(row, self.indices(start + row)))
            return
        first = self.indices(start)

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

    def finish(self, indices: Indices, sums: Mapping[SSAValue, SSAValue], start: Size) -> None:
        """Run the rest of the body. Each sum's values lie in its memory, from `start` on."""
        b = self._body.b
        panel = self._panel
        columns = self._product.columns

        def vector(index: Size, lanes: Lanes, _: Values) -> Values:
            at = self._body.at({**indices, panel.name: panel.first + index}, lanes)
            place = start + index - lanes.index
            at.finish({total: b.load(sums[total], place, lanes.count) for total in sums})
            return []

        extent: Size = panel.width
        if columns % panel.width != 0:
            extent = b.let(minimum(columns - panel.first, panel.width))
        whole = columns % panel.lanes == 0
        vector_fold(b, extent, panel.lanes, (), vector, unroll=self._unrolls, whole=whole)
