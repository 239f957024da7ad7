"""The sizes of a kernel's `lin.winograd`, and the proof that its weights are packed for it.

The weights are `[panel, *points, channel, lane]`. Integers have two channels side by side.
"""

from __future__ import annotations

import math

from xdsl.dialects.builtin import f32

from ....analysis.kernel_info import KernelInfo
from ....dialects.lin.ops import AccessOp, AssertOp, IndexOp, Loops, ReadOp
from ....dialects.lin.winograd import winograd_in
from ....dialects.sym.indexing import linearize
from ....dialects.sym.size import Size, as_int, ceil_div, stride, substitute, symbol, symbols_of
from ....dialects.sym.types import shaped_type
from ...schedule import IllegalScheduleError, require

NOT_REWRITTEN = "it holds no lin.winograd, which the pass winograd makes of a convolution"
_PANEL = symbol("_panel")
_LANE = symbol("_lane")


class WinogradShape:
    """Making one raises `IllegalScheduleError` for an op that the schedule cannot run."""

    def __init__(self, kernel: KernelInfo) -> None:
        op = winograd_in(kernel.generic)
        if op is None:
            raise IllegalScheduleError(NOT_REWRITTEN)
        self.kernel = kernel
        self.op = op
        self.channel = op.loops[0][0]
        self.channels = as_int(op.loops[0][1])
        self.points = [as_int(extent) for _, extent in op.loops[1:]]
        self.point_count = math.prod(self.points)
        self.tile = dict(zip(map(str, op.along.data), map(as_int, op.tile.data), strict=True))
        # Integer factors are half as wide as their sums, and a step takes two channels.
        self.terms = 1 if op.result.type == f32 else 2
        self.column, self.columns = self._loop_over_filters()
        self.width = self._width_of_panels()
        self.panels = math.ceil(self.columns / self.width)
        # The weights of one panel and one point.
        self.plane = self.channels * self.width
        self.lanes = math.gcd(kernel.processor.lanes, self.width, self.channels // self.terms)
        # The channels in a vector of samples.
        self.run = self.lanes * self.terms
        # What the plain sums copy of a tile.
        self.patch_elements = self.point_count * self.channels if op.guard else 0
        self._require_packed_weights()

    @property
    def tile_loops(self) -> Loops:
        """The generic's loops but for the filters, counting Winograd tiles."""
        loops = (loop for loop in self.kernel.generic.loops if loop[0] != self.column)
        return tuple((name, ceil_div(extent, self.tile.get(name, 1))) for name, extent in loops)

    @property
    def image_accesses(self) -> list[AccessOp]:
        """Those of the epilogue that move with both the filters and the last axis."""
        ops = self.kernel.generic.body.ops
        if any(isinstance(op, IndexOp) for op in ops):
            return []
        along = {self.column, list(self.tile)[-1]}
        return [op for op in ops if isinstance(op, AccessOp) and along <= symbols_of(*op.indices)]

    def _loop_over_filters(self) -> tuple[str, int]:
        op = self.op
        loops = dict(self.kernel.generic.loops)
        is_irregular = any(o.regions or isinstance(o, AssertOp | IndexOp) for o in op.body.ops)
        from_data = {o.loop[0] for o in self.kernel.generic.body.ops if isinstance(o, IndexOp)}
        reads = (read for read in op.body.ops if isinstance(read, ReadOp))
        gathers = any(from_data & symbols_of(*read.indices) for read in reads)
        require(not is_irregular and not gathers, "its terms are more than reads at known places")
        names = self.kernel.dependencies.of(op.weights) & loops.keys()
        require(len(names) == 1, "its weights must vary along exactly one loop of the generic")
        [name] = names
        require(name not in self.kernel.dependencies.of(op.samples), "it has groups")
        others = loops.keys() - {name}
        is_distinct = len(self.tile) == len(op.along.data)
        require(self.tile.keys() <= others and is_distinct, "it must run along loops of the image")
        require(isinstance(loops[name], int), "the number of its filters is open")
        return name, as_int(loops[name])

    def _width_of_panels(self) -> int:
        shape = shaped_type(self.op.weights.source).shape
        width = shape[-self.terms] if len(shape) >= self.terms else None
        if not isinstance(width, int) or width == 0 or self.channels == 0:
            raise IllegalScheduleError("its weights are not packed in panels")
        return width

    def _require_packed_weights(self) -> None:
        is_whole = self.lanes >= 4 and self.channels % self.run == 0
        require(is_whole, "its channels and its panels do not fill vectors")
        weights = self.op.weights
        point = linearize([symbol(name) for name, _ in self.op.loops[1:]], self.points)
        channel = symbol(self.channel)
        column = symbol(self.column)
        start = (column // self.width * self.point_count + point) * self.plane
        group = channel // self.terms * self.width + column % self.width
        expected = start + group * self.terms + channel % self.terms
        count = self.panels * self.point_count * self.plane
        is_packed = self._in_a_panel(weights.address) == self._in_a_panel(expected)
        is_whole = shaped_type(weights.source).count == count and weights.padding is None
        require(is_packed and is_whole, "its weights are not packed as the pass winograd does")
        if self.op.guard:
            plain = self.op.guard.weights
            shape = shaped_type(plain.source).shape
            taps = [taps for _, taps, _ in self.op.geometry()]
            is_whole = shape == (self.panels, *taps, self.channels, self.width)
            is_packed = stride(self._in_a_panel(plain.address), str(_LANE)) == 1
            require(is_packed and is_whole, "the weights of its guard are not packed in panels")

    def _in_a_panel(self, address: Size) -> Size:
        panel = 0 if self.panels == 1 else _PANEL
        ranges = self.kernel.ranges.within([(str(_PANEL), self.panels), (str(_LANE), self.width)])
        moved = {self.column: panel * self.width + _LANE}
        return ranges.simplify(substitute(self.kernel.ranges.simplify(address), moved))
