"""Reads that are contiguous along another loop than the vectors, transposed in registers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from xdsl.ir import SSAValue

from ....analysis.kernel_info import KernelInfo
from ....dialects.lin.ops import IndexOp, ReadOp
from ....dialects.loop import lanes_of
from ....dialects.sym.size import Size, ceil_div, estimate, minimum, stride, symbols_of
from ....lowering.kernels_to_loops.lanes import Lanes
from ....lowering.kernels_to_loops.loop_builder import LoopBuilder, Values
from .tiles import Matrix

# Fewer neighbours are loaded with the gaps between them.
MIN_ACROSS = 4


def transposed_reads(kernel: KernelInfo, along: str) -> dict[ReadOp, str]:
    """The reads whose lanes are rows apart, each with the loop that runs along those rows."""
    nest = kernel.nest(kernel.generic)
    ops = kernel.generic.body.ops
    from_data = [op.loop[0] for op in ops if isinstance(op, IndexOp)]
    long_loops = [name for name, extent in nest.loops if estimate(extent) >= MIN_ACROSS]
    reads: dict[ReadOp, str] = {}
    for read in (op for op in ops if isinstance(op, ReadOp)):
        if kernel.bounds_to_test(read) or not symbols_of(*read.indices).isdisjoint(from_data):
            continue
        address = kernel.address_in(nest, read)
        if stride(address, along) in (0, 1, *LoopBuilder.loaded_strides):
            continue
        if across := next((name for name in long_loops if stride(address, name) == 1), None):
            reads[read] = across
    return reads


def load_transposed(
    b: LoopBuilder, memory: SSAValue, row: Callable[[Size], Size], width: int, lanes: Lanes
) -> Values:
    """A vector for each of `width` columns. `row(lane)` is the address of a lane's first column.

    The width is a power of two, and at most the lanes. Unused lanes repeat the last one's row.
    """
    starts = (row(minimum(lane, lanes.used - 1)) for lane in range(lanes.count))
    return transposed(b, [b.load(memory, start, width, constant=True) for start in starts])


def copy_transposed(
    b: LoopBuilder, source: Matrix, target: Matrix, rows: Size, columns: Size, lanes: int
) -> None:
    """Copy `source[row, column]` to `target[column, row]`, in whole squares of `lanes`."""

    def square(down: Size, across: Size) -> None:
        top, left = down * lanes, across * lanes
        vectors = [b.load(source.memory, source.at(top + n, left), lanes) for n in range(lanes)]
        for n, vector in enumerate(transposed(b, vectors)):
            b.store(vector, target.memory, target.at(left + n, top))

    b.repeat(
        ceil_div(rows, lanes), lambda n: b.repeat(ceil_div(columns, lanes), partial(square, n))
    )


def transposed(b: LoopBuilder, vectors: Values) -> Values:
    """A vector for each lane of these. They are at least as many as their lanes."""
    count = len(vectors)
    width = lanes_of(vectors[0].type) or 1
    squares = [vectors[first : first + width] for first in range(0, count, width)]
    vectors = [_joined(b, list(rows)) for rows in zip(*squares, strict=True)]
    half = width // 2
    for _ in range(width.bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [
            b.shuffle(*pair, _zipped(count, width, at)) for pair in pairs for at in (0, half)
        ]
    return vectors


def _joined(b: LoopBuilder, vectors: Values) -> SSAValue:
    while len(vectors) > 1:
        both = range(2 * (lanes_of(vectors[0].type) or 1))
        vectors = [b.shuffle(*pair, both) for pair in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]


def _zipped(lanes: int, width: int, start: int) -> list[int]:
    """Within each `width` lanes, half of those of two vectors in turn."""
    places = (first + start + n for first in range(0, lanes, width) for n in range(width // 2))
    return [place + second for place in places for second in (0, lanes)]
