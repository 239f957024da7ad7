"""Finds the loops along which a contraction's vectors may run.

Along such a loop, one factor gives a vector, which is packed for that. The other is streamed: all
lanes see the same value of it.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import FixedBitwidthType
from xdsl.ir import SSAValue

from ..dialects.lin.ops import AssertOp, GenericOp, IndexOp, LoopNestOp, Loops, ReadOp, ReduceOp
from ..dialects.sym.size import Size, estimate, product, substitute, symbol, symbols_of
from .code_blocks import CodeBlocks
from .declined import Declined
from .generics import (
    Dependencies,
    constant_number,
    contraction_in,
    factors,
    is_contraction,
    ranges_in,
    read_of,
    reads_behind,
)

# No processor has narrower vectors.
MIN_WIDTH = 4
# Copying an element costs about as much as so many rows save by finding it in a panel.
MIN_USES = 5


@dataclass(frozen=True)
class Columns:
    """Vectors may run along the parallel loop `axis`, in panels of any of the `widths`."""

    generic: GenericOp
    reduce: ReduceOp
    streamed: SSAValue
    packed: SSAValue
    axis: int
    widths: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.generic.loops[self.axis][0]

    @property
    def extent(self) -> Size:
        return self.generic.loops[self.axis][1]

    @property
    def packs_windows(self) -> bool:
        """Whether the panels would hold an element once for each window that it is in."""
        parallel = set(self.generic.symbols_inside())
        reduced = set(self.reduce.symbols_inside())
        reads = reads_behind(self.packed, self.generic)
        used = (symbols_of(index) for read in reads for index in read.indices)
        return any(names & parallel and names & reduced for names in used)

    @property
    def packs_padding(self) -> bool:
        return any(read.padding for read in reads_behind(self.packed, self.generic))


def lanes_of_sum(reduce: ReduceOp, vector_bytes: int) -> int:
    type = reduce.result.type
    assert isinstance(type, FixedBitwidthType)
    return vector_bytes // type.size


def plain_contraction(generic: LoopNestOp) -> ReduceOp | Declined:
    """The generic's sum of products, if a term is nothing but arithmetic on reads."""
    reduce = contraction_in(generic) if isinstance(generic, GenericOp) else None
    if reduce is None:
        return Declined("it is not one sum of products that reuses a factor")
    return plain_sum(reduce, generic)


def plain_sum(reduce: ReduceOp, generic: LoopNestOp) -> ReduceOp | Declined:
    """The same for one of a generic's sums. Of a sum of `CodeBlocks`, it is that within a block."""
    if not is_contraction(reduce, generic):
        return Declined("it is not one sum of products that reuses a factor")
    if blocks := CodeBlocks.of(reduce, generic):
        return blocks.terms
    if any(isinstance(op, AssertOp | IndexOp | ReduceOp) for op in reduce.body.ops):
        return Declined("its terms hold a check, an index from data or another reduction")
    return reduce


def outermost(reduce: ReduceOp) -> ReduceOp:
    """The sum of blocks that a sum is in, or else itself."""
    parent = reduce.parent_op()
    return parent if isinstance(parent, ReduceOp) else reduce


def loops_of_sum(reduce: ReduceOp) -> Loops:
    """With those of the sum of blocks that it is in."""
    blocks = outermost(reduce)
    return reduce.loops if blocks is reduce else blocks.loops + reduce.loops


def packed_reads(generic: LoopNestOp, reduce: ReduceOp, packed: SSAValue) -> list[ReadOp]:
    """Those behind a packed factor, the largest first, and then those that scale its blocks."""
    reads = reads_behind(packed, generic)
    of_weights = symbols_of(*(index for read in reads for index in read.indices))
    around = outermost(reduce).body.ops if outermost(reduce) is not reduce else ()
    of_blocks = (op for op in around if isinstance(op, ReadOp) and op not in reads)
    parallel = set(generic.symbols_inside())
    for read in of_blocks:
        varying = symbols_of(*read.indices) & parallel
        if varying and varying <= of_weights:
            reads.append(read)
    return reads


def possible_columns(
    generic: GenericOp, constants: set[SSAValue], vector_bytes: int, max_vectors: int
) -> list[Columns] | Declined:
    """The best comes first. A panel has up to `max_vectors` vectors side by side.

    If the generic has a schedule already, packing need not pay.
    """
    least_uses = 1 if generic.schedule else MIN_USES
    reduce = plain_contraction(generic)
    if isinstance(reduce, Declined):
        return reduce
    pair = factors(reduce)
    assert pair is not None
    dependencies = Dependencies(generic)
    lanes = lanes_of_sum(reduce, vector_bytes)
    whole_vectors = [vectors * lanes for vectors in range(1, max_vectors + 1)]
    parts_of_one = [part for part in (lanes // 2, lanes // 4) if part >= MIN_WIDTH]

    possible: list[Columns] = []
    weights: set[SSAValue] = set()
    declined = Declined("no factor is a weight, or is read often enough to repay packing it")
    for streamed, packed in pair, pair[::-1]:
        read = read_of(packed)
        reads = packed_reads(generic, reduce, packed)
        if all(read.source in constants for read in reads):
            weights.add(packed)
        only_streamed = dependencies.of(streamed) - dependencies.of(packed)
        uses = product(extent for name, extent in generic.loops if name in only_streamed)
        repays_a_copy = packed in weights or (estimate(uses) >= least_uses and read is not None)
        if not repays_a_copy:
            continue
        if not can_be_packed(generic, reads):
            declined = Declined("a factor is read at indices from data, or its padding is not 0")
            continue
        declined = Declined("its columns share no factor, as in a depthwise convolution")
        for axis, name in enumerate(generic.symbols_inside()):
            if name not in dependencies.of(packed):
                continue
            widths = whole_vectors
            if name in dependencies.of(streamed):  # as in a grouped convolution
                tried = whole_vectors + parts_of_one
                widths = [width for width in tried if is_shared(generic, streamed, name, width)]
            if widths:
                possible.append(Columns(generic, reduce, streamed, packed, axis, tuple(widths)))
    if not possible:
        return declined

    def merit(columns: Columns) -> tuple[int, ...]:
        """Long enough for a vector, with weights to pack, or no windows, and innermost."""
        length = estimate(columns.extent)
        is_weight = columns.packed in weights
        is_compact = not columns.packs_windows
        return length >= MIN_WIDTH, is_weight, length >= lanes, is_compact, columns.axis

    return sorted(possible, key=merit, reverse=True)


def can_be_packed(generic: GenericOp, reads: list[ReadOp]) -> bool:
    """Whether these reads are at known places, and padded with zeros if at all."""
    from_data = {op.loop[0] for op in generic.walk() if isinstance(op, IndexOp)}
    for read in reads:
        if from_data & symbols_of(*read.indices):
            return False
        if read.padding is not None and constant_number(read.padding) != 0:
            return False
    return bool(reads)


def is_shared(generic: LoopNestOp, factor: SSAValue, name: str, width: int) -> bool:
    """Whether all lanes of a panel along the loop `name` see the same value of a factor."""
    dependencies = Dependencies(generic)
    if name not in dependencies.of(factor):
        return True
    read = read_of(factor)
    if read is None or (read.padding is not None and name in dependencies.of(read.padding)):
        return False
    others = symbols_of(*read.indices) - {name}
    if any(name in dependencies.of_symbol(other) for other in others):
        return False  # an index from data varies along the panel
    ranges = ranges_in(generic).within([("_lane", width)])
    in_panel = {name: symbol("_panel") * width + symbol("_lane")}
    indices = (ranges.simplify(substitute(index, in_panel)) for index in read.indices)
    return "_lane" not in symbols_of(*indices)


def streamed_and_packed(
    generic: LoopNestOp, reduce: ReduceOp, name: str, width: int
) -> tuple[SSAValue, SSAValue] | Declined:
    """Which factor is which, in a panel along the loop `name`. Their order does not matter."""
    pair = factors(reduce)
    assert pair is not None
    dependencies = Dependencies(generic)
    first, second = sorted(pair, key=lambda factor: name in dependencies.of(factor))
    if name not in dependencies.of(second):
        return Declined(f"neither factor varies along {name}")
    for streamed, packed in (first, second), (second, first):
        if is_shared(generic, streamed, name, width):
            return streamed, packed
    return Declined(f"both factors vary within {width} steps of {name}, but one must not")
