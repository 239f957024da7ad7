"""Passes a block's results through shared memory, so that neighbours finish neighbouring ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from ....analysis.nests import typical_stride
from ....analysis.products import count_of
from ....dialects.lin.ops import AccessOp, Loops
from ....dialects.sym.size import Size, substitute, symbol
from ....lowering.kernels_to_loops.body import Body
from ....lowering.kernels_to_loops.lanes import Lanes
from ....lowering.kernels_to_loops.loop_builder import Values
from ..builder import BlockOfThreads, chunk_of
from .panels import ELEMENTS, WarpTile

# Spare elements after each row, with which a warp's writes fall into different banks.
PADDING = 8


class Results:
    """`rows` by `columns` results, in shared memory that the panels no longer need."""

    def __init__(self, b: BlockOfThreads, element: object, rows: int, columns: int) -> None:
        self._b = b
        self.rows = rows
        self.columns = columns
        self.memory = b.shared(element, rows * (columns + PADDING))

    def address(self, row: Size, column: Size) -> Size:
        return self._b.ranges.simplify(row * (self.columns + PADDING) + column)

    def put(self, warp: WarpTile, totals: Values) -> None:
        b = self._b
        for (top, left), total in zip(warp.corners(), totals, strict=True):
            for lane, (row, column) in list(enumerate(ELEMENTS))[::2]:
                at = self.address(top + row, left + column)
                b.store(b.shuffle(total, total, [lane, lane + 1]), self.memory, at)

    def finish(
        self,
        body: Body,
        loops: tuple[Loops, Loops],
        first: tuple[Size, Size],
        results: Callable[[SSAValue, Size], Mapping[SSAValue, SSAValue]],
    ) -> None:
        """Emit the rest of the body. `results(what is stored, row)` are the reduction's."""
        b = self._b
        rows, columns = loops
        count = self._lanes(body, columns)
        across = self.columns // count
        *outer_columns, (last, extent) = columns
        vectors = (*outer_columns, (last, extent // count))
        row_count = count_of(rows)
        vector_count = count_of(columns) // count

        def element(item: Size) -> None:
            row = b.let(item // across, self.rows)
            vector = b.let(item % across, across)
            down = first[0] + row
            right = first[1] // count + vector
            has_row = b.compare("ult", down, row_count)
            has_vector = b.compare("ult", right, vector_count)
            with b.when(b.apply(arith.AndIOp, has_row, has_vector)):
                indices = b.locate_in(b.let(down, row_count), rows)
                indices |= b.locate_in(b.let(right, vector_count), vectors)
                lanes = Lanes.first(b, count, count) if count > 1 else None
                indices[last] = indices[last] * count + (lanes.index if lanes else 0)
                stored = b.load(self.memory, self.address(row, vector * count), lanes and count)
                body.at(indices, lanes).finish(results(stored, row))

        b.share(self.rows * across, element)

    def _lanes(self, body: Body, columns: Loops) -> int:
        """The widest vectors that the results can be written in, all whole and aligned."""
        write = body.info.write
        name, extent = columns[-1]
        address = address_in_loops(body, write)
        if typical_stride(address, name) != 1:
            return 1
        lanes = chunk_of(self.memory.type)
        while lanes > 1:
            at_vectors = substitute(address, {name: lanes * symbol(name)})
            is_aligned = self._b.is_aligned(body.values[write.source], at_vectors, lanes)
            if is_aligned and extent % lanes == 0:
                break
            lanes //= 2
        return lanes


def address_in_loops(body: Body, access: AccessOp) -> Size:
    return body.ranges.simplify(substitute(body.info.address(access), body.reshaped))
