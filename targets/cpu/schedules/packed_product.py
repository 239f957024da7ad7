"""A kernel's contraction as the register tile sees it, given the loop and the width of its panels.

All of it is derived from the reads, so it holds whatever wrote them.
"""

from __future__ import annotations

from functools import cached_property

from ....analysis.code_blocks import CodeBlocks
from ....analysis.columns import loops_of_sum, packed_reads, plain_sum, streamed_and_packed
from ....analysis.declined import Declined
from ....analysis.generics import factors, read_of, reads_behind
from ....analysis.kernel_info import KernelInfo
from ....analysis.products import count_of
from ....dialects.lin.ops import IndexOp, Loops, ReadOp, ReduceOp
from ....dialects.sym.size import Size, ceil_div, product, stride, substitute, symbol, symbols_of
from ....dialects.sym.types import shaped_type
from ....dtypes import DType, i8, i16, u8
from ....processors import Cpu
from ...schedule import IllegalScheduleError, require, require_loop
from ..dots import DOT_TERMS, bfloat16_read, code_types, dot_factors

_REPACK = "set the width before pack-operands runs, or with --schedules on the model"
_PANEL = symbol("_panel")
_LANE = symbol("_lane")


class PackedProduct:
    """`packed` varies along the `batch` loops and the columns, but not along the `rows`."""

    def __init__(self, kernel: KernelInfo, whole: ReduceOp, name: str, width: int) -> None:
        generic = kernel.generic
        require_loop("columns", name, generic.loops)
        reduce = plain_sum(whole, generic)
        if isinstance(reduce, Declined):
            raise IllegalScheduleError(reduce.reason)
        roles = streamed_and_packed(generic, reduce, name, width)
        if isinstance(roles, Declined):
            raise IllegalScheduleError(roles.reason)
        self._kernel = kernel
        assert isinstance(kernel.processor, Cpu)
        self._cpu = kernel.processor
        self.column_name = name
        self._width = width
        self.reduce = reduce
        self.result = whole.result
        self.blocks = CodeBlocks.of(whole, generic)
        self.streamed, self.packed = roles
        self.streamed_read = read_of(self.streamed) or bfloat16_read(self.streamed)
        self.packed_reads = packed_reads(generic, reduce, self.packed)
        require(self.packed_reads, f"the factor that varies along {name} reads no tensor")
        self.packed_read = self.packed_reads[0]
        self.element_bytes = self.bytes_of(self.packed_read)

        others = [loop for loop in generic.loops if loop[0] != name]
        self.batch = dict(loop for loop in others if loop[0] in kernel.dependencies.of(self.packed))
        self.rows = dict(loop for loop in others if loop[0] not in self.batch)
        self.row_count = product(self.rows.values())
        self.columns = dict(generic.loops)[name]
        self.depth = count_of(loops_of_sum(reduce))

    @property
    def is_computed(self) -> bool:
        """Whether the packed factor takes some arithmetic, as one from codes does."""
        return read_of(self.packed) is None and not self.blocks

    @staticmethod
    def bytes_of(read: ReadOp) -> int:
        return shaped_type(read.source).dtype.bytes

    def panel_elements(self, read: ReadOp) -> Size:
        """A factor that is unpacked from words has fewer elements than the sum has terms."""
        used = symbols_of(*read.indices)
        loops = loops_of_sum(self.reduce)
        return self._width * product(extent for name, extent in loops if name in used)

    def gathers(self, read: ReadOp) -> bool:
        """Whether one of a read's indices comes from data."""
        binders = (op for op in self._kernel.generic.body.ops if isinstance(op, IndexOp))
        return any(op.loop[0] in symbols_of(*read.indices) for op in binders)

    @cached_property
    def group(self) -> str | None:
        """The loop of the sum along which both factors lie as a dot product needs them."""
        nest = self._kernel.nest(self.reduce)
        terms = DOT_TERMS.get((i8, u8) if self.blocks else dot_factors(self.reduce, self._cpu))
        of_packed = self._kernel.varies_with(nest, self.packed_read)
        loops = [loop for loop in nest.loops if not self.blocks or loop[0] in of_packed]
        if not (terms and self.streamed_read and loops):
            return None
        name, extent = loops[-1]
        for read in self.streamed_read, self.packed_read:
            is_adjacent = stride(self._kernel.address_in(nest, read), name) == 1
            if read.padding or self.gathers(read) or not is_adjacent:
                return None
        address = self._in_a_panel(self.packed_read.address, 0, self._width)
        return name if extent == terms and stride(address, str(_LANE)) == terms else None

    @property
    def dot_types(self) -> tuple[DType, DType] | None:
        """Those of the streamed and of the packed factor, if a step is a dot product."""
        if self.blocks:
            types = code_types(self.blocks.greatest, self._cpu)
            return i8, types[0] if types else u8
        types = dot_factors(self.reduce, self._cpu)
        pair = factors(self.reduce)
        if not (self.group and types and pair):
            return None
        return types[pair.index(self.streamed)], types[pair.index(self.packed)]

    @property
    def sums_pairs(self) -> bool:
        """Whether a block's sums start in 16 bits, since no instruction takes four bytes."""
        types = self.blocks and code_types(self.blocks.greatest, self._cpu)
        return bool(types and types[1] is i16)

    @property
    def terms(self) -> int:
        """In one step."""
        return DOT_TERMS[self.dot_types] if self.group else 1

    @property
    def steps(self) -> Loops:
        """The loops of the sum, but for a `group`. There is at least one."""
        loops = self._kernel.nest(self.reduce).loops
        return tuple(loop for loop in loops if loop[0] != self.group) or (("", 1),)

    def require_panels(self, lanes: int) -> None:
        """Require that a tile can load whole vectors of the packed factor, even past its end."""
        reason = f"its codes are not packed in fours; {_REPACK}"
        require(self.group or not self.blocks, reason)
        lengths = symbols_of(self.depth)
        varies = any(self._kernel.dependencies.of_symbol(name) for name in lengths)
        require(not varies, "the length of its sum differs from result to result")
        for read in self.packed_reads:
            if self.column_name not in self._kernel.dependencies.of(read):
                continue
            require(
                not self.gathers(read), f"along {self.column_name}, it reads at indices from data"
            )
            for offset in range(0, self._width, lanes):
                step = stride(self._in_a_panel(read.address, offset, lanes), str(_LANE))
                reason = f"its factor is not packed in vectors of {lanes} along {self.column_name}"
                require(step in (0, 1, *DOT_TERMS.values()), f"{reason}; {_REPACK}")
            reason = f"its factor is not padded to whole panels of {self._width}"
            require(self._has_whole_panels(read), f"{reason}; {_REPACK}")

    def is_same_in_a_panel(self, read: ReadOp) -> bool:
        return stride(self._in_a_panel(read.address, 0, self._width), str(_LANE)) == 0

    def _has_whole_panels(self, read: ReadOp) -> bool:
        if self.columns % self._width == 0:
            return True
        ranges = self._kernel.ranges.within(self._panel_loops(self._width))
        for index, size in zip(read.indices, shaped_type(read.source).shape, strict=True):
            varies = self.column_name in symbols_of(index)
            if varies and not ranges.is_within(self._in_a_panel(index, 0, self._width), size):
                return False
        return True

    def _panel_loops(self, lanes: int) -> Loops:
        return (str(_PANEL), ceil_div(self.columns, self._width)), (str(_LANE), lanes)

    def _in_a_panel(self, size: Size, offset: int, lanes: int) -> Size:
        """A size in terms of a panel, and of one of so many lanes from `offset` on."""
        loops = self._panel_loops(lanes)
        start = 0 if loops[0][1] == 1 else _PANEL * self._width
        moved = substitute(
            self._kernel.ranges.simplify(size), {self.column_name: start + offset + _LANE}
        )
        return self._kernel.ranges.within(loops).simplify(moved)


def packing_of(kernel: KernelInfo, reduce: ReduceOp) -> tuple[str, int] | Declined:
    """The loop and the width of the panels that a factor is read from, by the form of the read."""
    for read in reads_behind(reduce.yielded, kernel.generic):
        shape = shaped_type(read.source).shape
        for index, width in list(zip(read.indices, shape, strict=True))[:-3:-1]:
            for name in kernel.generic.symbols_inside():
                if isinstance(width, int) and 1 < width <= 256:
                    is_lane = index == kernel.ranges.simplify(symbol(name) % width)
                    if is_lane and len(shape) > 2:
                        return name, width
    return Declined(f"no factor is packed in panels; {_REPACK}")
