"""The general schedule: any generic, with one loop in vectors and the outer ones as tasks.

for row in this task's share of the outer loops, flattened:
    reductions that vary only along those, each in vectors of its own
    for each inner loop, one of them in vectors and a masked tail:
        the rest of the body

Tasks go through a channel-blocked image band by band, as those of a convolution do. So each thread
stays with the same part of the image from layer to layer, and finds it in its own cache.
"""

from __future__ import annotations

from ...dialects.lin.analysis import reductions
from ...dialects.lin.ops import IndexOp, Loop, Loops, ReadOp, WriteOp
from ...dialects.sym.indexing import delinearize
from ...dialects.sym.size import (
    Size,
    ceil_div,
    estimate,
    maximum,
    minimum,
    product,
    stride,
    substitute,
    symbols_of,
)
from ...dialects.sym.types import shaped_type
from ..body import Body
from ..generic_info import GenericInfo
from ..lanes import Lanes, store_interleaved, vector_fold
from ..loop_builder import Values
from .register_tiles import bands_for

# Operations in a task: a few microseconds, which is long against claiming it.
TASK_WORK = 16384


def _interleaving(info: GenericInfo) -> tuple[Loop, str] | None:
    """A loop over a few neighbours in the result that come from different rows, such as the colours
    of a pixel, and the loop along those rows. Vectors of the rows are shuffled into one store."""
    nest, (*ops, write) = info.nest(info.generic), info.generic.body.ops
    if info.lanes == 1 or not isinstance(write, WriteOp):
        return None
    if any(op.regions or isinstance(op, IndexOp) for op in ops):
        return None
    reads = [info.address_in(nest, op) for op in ops if isinstance(op, ReadOp)]
    by_stride = {stride(info.address_in(nest, write), loop[0]): loop for loop in nest.loops}
    short = by_stride.get(1)
    if not short or short[1] not in (2, 3, 4) or not (long := by_stride.get(short[1])):
        return None
    is_apart = any(stride(address, short[0]) not in (0, 1) for address in reads)
    in_rows = all(stride(address, long[0]) in (0, 1) for address in reads)
    return (short, long[0]) if is_apart and in_rows and estimate(long[1]) >= 8 else None


class VectorSchedule:
    def __init__(self, info: GenericInfo) -> None:
        self._info, generic = info, info.generic
        self._nest, self._along = info.nest(generic), info.vector_loop(generic)
        self._shared = [info.varies_with(self._nest, op) for op in reductions(generic)]
        self._woven, self._along = _interleaving(info) or (None, self._along)
        loops = tuple(loop for loop in self._order_loops() if loop != self._woven)
        self._banded, self._bands = self._band_loop(loops), 1
        if self._banded:
            self._bands = bands_for(extent := dict(loops)[self._banded])
            self._height, self._band = extent, ceil_div(extent, self._bands)
            loops = tuple((name, self._band if name == self._banded else e) for name, e in loops)
        self._lanes = info.lanes_for(dict(loops)[self._along]) if self._along else 1
        count = 0
        while self._can_divide(loops[count:]) and loops[count][0] != self._along:
            count += 1
        self._outer, self._inner = loops[:count], loops[count:]

        # A long vector loop is cut into pieces, which count as one more outer loop.
        self._piece: int | None = None
        pieces, work = 1, self._work(self._inner)
        if self._can_divide(self._inner):
            (_, extent), *rest = self._inner
            vectors = max(1, TASK_WORK // max(1, estimate(self._work(tuple(rest)))))
            self._piece = vectors * self._lanes
            pieces, work = ceil_div(extent, self._piece), minimum(work, TASK_WORK)
        self._rows = (*(extent for _, extent in self._outer), pieces)
        self._rows_per_task = maximum(TASK_WORK // maximum(work, 1), 1)
        self._tasks_per_band = ceil_div(product(self._rows), self._rows_per_task)
        self.tasks = self._bands * self._tasks_per_band

    def emit(self, body: Body, task: Size) -> None:
        b, body = body.b, body.entering(self._nest)
        share = b.let(self._rows_per_task)
        if self._banded:
            self._top = b.let(task // self._tasks_per_band, self._bands) * self._band
            task = b.let(task % self._tasks_per_band, self._tasks_per_band)
        first = b.let(task * share)
        body.emit_ready()

        def row(number: Size) -> None:
            position = delinearize(first + number, self._rows)
            *indices, piece = (b.let(*index) for index in zip(position, self._rows, strict=True))
            at = dict(zip((name for name, _ in self._outer), indices, strict=True))
            if self._banded not in at:
                self._emit_loops(body.at(at), self._inner, piece)
                return
            at[self._banded] += self._top
            with b.when(b.compare("ult", at[self._banded], self._height)):
                self._emit_loops(body.at(at), self._inner, piece)

        b.repeat(
            b.ranges.simplify(minimum(share, product(self._rows) - first)) if share != 1 else 1, row
        )

    def _emit_loops(self, body: Body, loops: Loops, piece: Size) -> None:
        if not loops:
            self._emit_element(body)
            return
        body.emit_ready()
        b, (name, extent), rest = body.b, loops[0], loops[1:]
        if name != self._along:
            top = self._top if name == self._banded else 0
            if name == self._banded and self._height % self._bands != 0:
                extent = b.let(maximum(minimum(self._height - top, extent), 0))
            b.repeat(extent, lambda n: self._emit_loops(body.at({name: top + n}), rest, piece))
            return
        start, whole = 0, extent % self._lanes == 0
        if self._piece:
            start = piece * self._piece
            extent = b.let(minimum(extent - start, self._piece))

        def vector(index: Size, lanes: Lanes, _: Values) -> Values:
            self._emit_loops(body.at({name: start + index}, lanes), rest, piece)
            return []

        vector_fold(b, extent, self._lanes, (), vector, whole=whole)

    def _emit_element(self, body: Body) -> None:
        *ops, write = self._info.generic.body.ops
        if not self._woven or not body.lanes or not isinstance(write, WriteOp):
            body.emit([*ops, write])
            return
        places = [body.at({self._woven[0]: n}) for n in range(estimate(self._woven[1]))]
        for at in places:
            at.emit(ops)
        values, address = [at.values[write.value] for at in places], self._info.address(write)
        store_interleaved(
            body.b, values, body.values[write.source], places[0].resolve(address), body.lanes
        )

    def _order_loops(self) -> Loops:
        """Loops that reductions vary along come first, so that no reduction is repeated."""
        write = self._info.generic.body.last_op
        assert isinstance(write, WriteOp)
        loops = self._nest.ordered_by(self._info.address_in(self._nest, write)).loops

        def rank(name: str) -> tuple[int, bool]:
            return sum(name not in varying for varying in self._shared), name == self._along

        return tuple(sorted(loops, key=lambda loop: rank(loop[0])))

    def _band_loop(self, loops: Loops) -> str:
        """The loop right inside that over channel blocks, if vectors run within those blocks."""
        write, names = self._info.generic.body.last_op, [name for name, _ in loops]
        assert isinstance(write, WriteOp)
        channels = [
            symbols_of(substitute(i, self._nest.indices)) & set(names) for i in write.indices
        ]
        split = next((both for both in channels if self._along in both and len(both) == 2), None)
        if (
            not split
            or names[-1] != self._along
            or estimate(shaped_type(write.source).count) < TASK_WORK
        ):
            return ""
        name = names[1 + min(map(names.index, split))]
        return (
            name if name != self._along and all(name in varying for varying in self._shared) else ""
        )

    def _can_divide(self, loops: Loops) -> bool:
        """Whether the first of these loops is worth sharing among tasks."""
        if not loops or any(loops[0][0] not in varying for varying in self._shared if varying):
            return False
        return not isinstance(loops[0][1], int) or estimate(self._work(loops)) > TASK_WORK

    def _work(self, loops: Loops) -> Size:
        """The operations in one run of these loops."""
        total: Size = 0
        for op in self._info.generic.body.ops:
            varying = self._info.varies_with(self._nest, op)
            lanes = {self._along: self._lanes}
            trips = product(ceil_div(e, lanes.get(name, 1)) for name, e in loops if name in varying)
            work = self._info.work(op)
            total += trips * (work if self._along in varying else ceil_div(work, self._info.lanes))
        return total
