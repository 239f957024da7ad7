"""The tasks and the loops of the general schedule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

from ....analysis.kernel_info import KernelInfo
from ....dialects.lin.ops import Loops, ReadOp
from ....dialects.loop import element_of
from ....dialects.sym.ranges import Ranges
from ....dialects.sym.size import (
    Size,
    as_int,
    ceil_div,
    maximum,
    minimum,
    product,
    stride,
    substitute,
    symbol,
    symbols_of,
)
from ....lowering.kernels_to_loops.body import Body
from ....lowering.kernels_to_loops.lanes import Lanes, store_interleaved, vector_fold
from ....lowering.kernels_to_loops.loop_builder import Values
from .transposes import load_transposed

# The widths of a border that are tried, in elements.
_MARGINS = (4, 16, 64, 256)
# A row of at most so many vectors is unrolled, so that the masks of its borders are constants.
_MAX_UNROLLED_VECTORS = 3


class VectorSchedule(Protocol):
    """What the tasks need of `#cpu.vector`."""

    @property
    def values(self) -> dict[str, Any]: ...

    def vector_lanes(self, kernel: KernelInfo) -> int: ...

    def group_size(self, kernel: KernelInfo) -> int: ...

    def transposed(self, kernel: KernelInfo) -> list[ReadOp]: ...

    def divided_loops(self, kernel: KernelInfo) -> tuple[Loops, Loops]: ...

    def work(self, kernel: KernelInfo, loops: Loops) -> Size: ...


@dataclass(frozen=True)
class _Position:
    """Where a task is: one place, or those of a group.

    `top` is where its band starts. `across` is the first of a group that is to be transposed.
    """

    places: Sequence[Body]
    top: Size
    piece: Size
    across: Size | None = None

    def at(self, name: str, index: Size, lanes: Lanes | None = None) -> _Position:
        return replace(self, places=[place.at({name: index}, lanes) for place in self.places])

    def at_each(self, name: str, indices: Sequence[Size], lanes: Lanes | None = None) -> _Position:
        [place] = self.places
        return replace(self, places=[place.at({name: index}, lanes) for index in indices])

    def emit_ready(self) -> None:
        Body.emit_ready(*self.places)


class Tasks:
    """A row is one value of the outer loops, and one piece. A task is some rows of one band."""

    def __init__(self, schedule: VectorSchedule, kernel: KernelInfo) -> None:
        fields = schedule.values
        self._along: str | None = fields["along"]
        self._interleave: str | None = fields["interleave"]
        self._group: str | None = fields["group"]
        self._band: str | None = fields["band"]
        self._bands: int = fields["bands"] if self._band else 1
        self._kernel = kernel
        self._nest = kernel.nest(kernel.generic)
        self._extents = dict(self._nest.loops)
        self._lanes = schedule.vector_lanes(kernel)
        self._together = schedule.group_size(kernel)
        self._transposed = schedule.transposed(kernel)
        self._outer, self._inner = schedule.divided_loops(kernel)
        self._piece_length = 0
        pieces: Size = 1
        work = schedule.work(kernel, self._inner)
        if fields["piece"] and self._inner and self._inner[0][0] == self._along:
            self._piece_length = fields["piece"] * self._lanes
            pieces = ceil_div(self._inner[0][1], self._piece_length)
            work = minimum(work, fields["task_work"])
        self._rows = (*(extent for _, extent in self._outer), pieces)
        self._rows_per_task = maximum(fields["task_work"] // maximum(work, 1), 1)
        self._tasks_per_band = ceil_div(product(self._rows), self._rows_per_task)
        self.count = self._tasks_per_band * self._bands

    def emit(self, body: Body, task: Size) -> None:
        b = body.b
        body = body.entering(self._nest)
        band = self._band
        share = b.let(self._rows_per_task)
        top: Size = 0
        if band:
            height = ceil_div(self._extents[band], self._bands)
            top = b.let(task // self._tasks_per_band, self._bands) * height
            task = b.let(task % self._tasks_per_band, self._tasks_per_band)
        first = b.let(task * share)
        body.emit_ready()

        def row(number: Size) -> None:
            *indices, piece = b.locate(first + number, self._rows)
            at = dict(zip(dict(self._outer), indices, strict=True))
            group = at.pop(self._group or "", None)
            if band and band in at:
                at[band] += top
            position = _Position([body.at(at)], top, piece)
            is_inside = band and band in at and b.compare("ult", at[band], self._extents[band])
            with b.when(is_inside) if is_inside else nullcontext():
                if group is None:
                    self._emit_loops(position, self._inner)
                else:
                    self._emit_group(position, group, self._inner)

        rows = 1 if share == 1 else b.ranges.simplify(minimum(share, product(self._rows) - first))
        b.repeat(rows, row)

    def _emit_loops(self, position: _Position, loops: Loops) -> None:
        position.emit_ready()
        if not loops:
            self._emit_elements(position)
            return
        b = position.places[0].b
        (name, extent), inner = loops[0], loops[1:]
        if name == self._along:
            self._emit_vectors(position, extent, inner)
            return
        if name == self._group:
            b.repeat(extent, lambda number: self._emit_group(position, number, inner))
            return
        start: Size = 0
        if name == self._band:
            start = position.top
            if self._extents[name] % self._bands != 0:
                extent = b.let(maximum(minimum(self._extents[name] - start, extent), 0))
        b.repeat(extent, lambda index: self._emit_loops(position.at(name, start + index), inner))

    def _emit_group(self, position: _Position, number: Size, inner: Loops) -> None:
        """The last group overlaps the one before it. Too short a loop goes one by one."""
        b = position.places[0].b
        name = self._group
        assert name is not None
        size = self._together
        extent = self._extents[name]

        def together() -> Values:
            first = number * size
            if extent % size != 0:
                first = b.let(minimum(first, extent - size), extent - size + 1)
            if self._transposed:
                self._emit_loops(replace(position, across=first), inner)
            else:
                self._emit_loops(position.at_each(name, [first + n for n in range(size)]), inner)
            return []

        def one_by_one() -> Values:
            b.repeat(extent, lambda index: self._emit_loops(position.at(name, index), inner))
            return []

        if isinstance(extent, int) or extent % size == 0:
            together()
        else:
            b.choose(b.compare("ult", extent, size), one_by_one, together)

    def _emit_vectors(self, position: _Position, extent: Size, inner: Loops) -> None:
        b = position.places[0].b
        name = self._along
        assert name is not None
        count = self._lanes
        start: Size = 0
        length = extent
        if self._piece_length:
            start = position.piece * self._piece_length
            length = b.let(minimum(extent - start, self._piece_length))
        if name == self._group and (strip := count * self._together) > count:
            lanes = Lanes.first(b, count, count)

            def in_strip(number: Size) -> None:
                first = start + number * strip + lanes.index
                firsts = [first + offset for offset in range(0, strip, count)]
                self._emit_loops(position.at_each(name, firsts, lanes), inner)

            b.repeat(length // strip, in_strip)
            if extent % strip == 0 and self._piece_length % strip == 0:
                return
            start, length = start + length // strip * strip, b.let(length % strip, strip)

        def at_vector(index: Size, lanes: Lanes) -> Values:
            self._emit_loops(position.at(name, index, lanes), inner)
            return []

        is_short = isinstance(length, int) and length // count <= _MAX_UNROLLED_VECTORS
        unroll = is_short and self._has_borders

        def vector(index: Size, lanes: Lanes, _: Values) -> Values:
            if unroll or lanes.mask or not self._margin:
                return at_vector(start + index, lanes)
            return self._inside_or_at_a_border(position, start + index, lanes, at_vector)

        vector_fold(b, length, count, (), vector, unroll=unroll, whole=extent % count == 0)

    def _inside_or_at_a_border(
        self, position: _Position, index: Size, lanes: Lanes, run: Callable[[Size, Lanes], Values]
    ) -> Values:
        """Emit a vector twice. Away from the borders, its indices are known to be simple."""
        b = position.places[0].b
        offset = index - lanes.index - self._margin
        room = self._room(self._margin)

        def inside() -> Values:
            return run(self._margin + b.bind(b.size(offset), room) + lanes.index, lanes)

        is_inside = b.compare("ult", offset, maximum(room, 0))
        return b.choose(is_inside, inside, partial(run, index, lanes))

    def _room(self, margin: int) -> Size:
        """How many starts a vector has that keep this far from both ends of its loop."""
        return self._extents[self._along or ""] - 2 * margin - self._lanes + 1

    @cached_property
    def _has_borders(self) -> bool:
        return not self._is_plain(self._nest.ranges, symbol(self._along or ""))

    @cached_property
    def _margin(self) -> int:
        """From how far inside the vector loop on no read is padded, reflected or clamped along it.

        It is 0 if that is so everywhere or nowhere.
        """
        for margin in _MARGINS if self._has_borders else ():
            room = self._room(margin)
            if isinstance(room, int) and room <= 0:
                break
            ranges = self._nest.ranges.within([("_first", room), ("_lane", self._lanes)])
            if self._is_plain(ranges, margin + symbol("_first") + symbol("_lane")):
                return margin
        return 0

    def _is_plain(self, ranges: Ranges, index: Size) -> bool:
        """Whether no read at this index of the vector loop is padded or bent along it."""
        kernel = self._kernel
        name = self._along or ""
        moving = symbols_of(index)

        def here(size: Size) -> Size:
            return ranges.simplify(substitute(substitute(size, self._nest.indices), {name: index}))

        for read in (op for op in kernel.generic.walk() if isinstance(op, ReadOp)):
            if any(stride(here(kernel.address(read)), each) is None for each in moving):
                return False
            for place, size in kernel.bounds_to_test(read):
                if moving & symbols_of(here(place)) and not ranges.is_within(here(place), size):
                    return False
        return True

    def _emit_elements(self, position: _Position) -> None:
        if position.across is not None:
            self._emit_transposed(position.places[0], position.across)
            return
        for place in position.places:
            if self._interleave and place.lanes:
                self._emit_interleaved(place, self._interleave, place.lanes)
            else:
                place.emit(self._kernel.generic.body.ops)

    def _emit_transposed(self, body: Body, first: Size) -> None:
        """The vectors of a group pass through the stack, so the rest of the body is one loop."""
        b = body.b
        name = self._group or ""
        lanes = body.lanes
        assert lanes is not None
        squares = {}
        for read in self._transposed:
            memory = body.values[read.source]
            address = body.at({name: first}).resolve(self._kernel.address(read))
            row = partial(_at_lane, address, lanes)
            squares[read] = b.stack(element_of(memory.type), self._together * lanes.count)
            for n, vector in enumerate(load_transposed(b, memory, row, self._together, lanes)):
                b.store(vector, squares[read], n * lanes.count)

        def element(n: Size) -> None:
            vectors = {x.result: b.load(squares[x], n * lanes.count, lanes.count) for x in squares}
            body.at({name: first + n}).finish(vectors)

        b.repeat(self._together, element)

    def _emit_interleaved(self, body: Body, name: str, lanes: Lanes) -> None:
        *ops, _ = self._kernel.generic.body.ops
        write = self._kernel.write
        places = [body.at({name: n}) for n in range(as_int(self._extents[name]))]
        for at in places:
            at.emit(ops)
        values = [at.values[write.value] for at in places]
        address = places[0].resolve(self._kernel.address(write))
        store_interleaved(body.b, values, body.values[write.source], address, lanes)


def _at_lane(address: Size, lanes: Lanes, lane: Size) -> Size:
    return substitute(address, {str(lanes.index): lane})
