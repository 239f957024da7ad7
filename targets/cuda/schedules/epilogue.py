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
        self._b, self.rows, self.columns = b, rows, columns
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
        b, count = self._b, self._lanes(body, loops[1])
        across = self.columns // count

        def element(item: Size) -> None:
            row, vector = b.let(item // across, self.rows), b.let(item % across, across)
            position = first[0] + row, first[1] // count + vector
            extents = [[extent for _, extent in side] for side in loops]
            extents[1][-1] //= count
            ends = count_of(loops[0]), count_of(loops[1]) // count
            tests = [b.compare("ult", at, end) for at, end in zip(position, ends, strict=True)]
            with b.when(b.apply(arith.AndIOp, *tests)):
                indices: dict[str, Size] = {}
                for side, at, end, shape in zip(loops, position, ends, extents, strict=True):
                    indices.update(zip(dict(side), b.locate(b.let(at, end), shape), strict=True))
                lanes = Lanes.first(b, count, count) if count > 1 else None
                last = loops[1][-1][0]
                indices[last] = indices[last] * count + (lanes.index if lanes else 0)
                at = body.at(indices, lanes)
                place = self.address(row, vector * count)
                at.finish(results(b.load(self.memory, place, lanes and count), row))

        b.share(self.rows * across, element)

    def _lanes(self, body: Body, columns: Loops) -> int:
        write = body.info.write
        name, extent = columns[-1]
        address, lanes = address_in_loops(body, write), chunk_of(self.memory.type)
        while lanes > 1 and not (
            (typical_stride(address, name), extent % lanes) == (1, 0)
            and self._b.is_aligned(
                body.values[write.source], substitute(address, {name: lanes * symbol(name)}), lanes
            )
        ):
            lanes //= 2
        return lanes


def address_in_loops(body: Body, access: AccessOp) -> Size:
    return body.ranges.simplify(substitute(body.info.address(access), body.reshaped))
