"""Chooses the register tile of a contraction from the target's description.

A tile is some rows by some vectors. Each step loads the vectors from a packed panel of one factor,
and broadcasts one value of the other factor for each row.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import FixedBitwidthType
from xdsl.ir import SSAValue

from ..dialects.lin.analysis import (
    Dependencies,
    contraction_in,
    factors,
    integer_factors,
    ranges_in,
    read_of,
    reads_behind,
)
from ..dialects.lin.ops import AssertOp, GenericOp, IndexOp, ReduceOp
from ..dialects.sym.size import Size, estimate, product, substitute, symbol, symbols_of
from ..dialects.sym.types import shaped_type
from ..dtypes import i8, i16
from ..target import L1_BYTES, Target

# Each row needs an address register.
MAX_ROWS = 8
# Two FMAs start per cycle and take four cycles each, so fewer accumulators leave the units idle.
BUSY_ACCUMULATORS = 8
MIN_WIDTH = 4
# With no more rows than this, waiting for weights from memory takes a good part of the time.
FEW_ROWS = 256


@dataclass(frozen=True)
class Tiling:
    """What `packed` is read from goes into panels, `width` wide along the parallel loop `axis`."""

    reduce: ReduceOp
    streamed: SSAValue
    packed: SSAValue
    axis: int
    width: int


def tile_rows(target: Target, vectors: int) -> int:
    """As many rows as leave registers for a step's vectors and one broadcast."""
    return min(MAX_ROWS, (target.registers - vectors - 1) // vectors)


def vector_lanes(target: Target, reduce: ReduceOp) -> int:
    type = reduce.result.type
    assert isinstance(type, FixedBitwidthType)
    return target.vector_bytes // type.size


def terms_per_step(tiling: Tiling, target: Target) -> int:
    """How many products of these factors one instruction sums into each lane."""
    types = integer_factors(tiling.reduce)
    if types == (i16, i16) and target.multiplies_pairs:
        return 2
    return 4 if types and target.byte_factor and {*types} == {target.byte_factor, i8} else 1


def choose_tiling(generic: GenericOp, constants: set[SSAValue], target: Target) -> Tiling | None:
    """None if the generic is no contraction, or if no factor is shared along a vector."""
    reduce = contraction_in(generic)
    pair = reduce and factors(reduce)
    if not reduce or not pair:
        return None
    if any(isinstance(op, AssertOp | IndexOp | ReduceOp) for op in reduce.body.ops):
        return None
    dependencies = Dependencies(generic)
    data_indices = {op.loop[0] for op in generic.body.ops if isinstance(op, IndexOp)}
    candidates: list[tuple[tuple[int, ...], Tiling]] = []
    for streamed, packed in pair, pair[::-1]:
        reads = [read] if (read := read_of(packed)) else reads_behind(packed, generic)
        is_constant = all(read.source in constants for read in reads)
        if not (read or is_constant) or any(
            read.padding is not None or data_indices & symbols_of(*read.indices) for read in reads
        ):
            continue
        reused = (dependencies.of(streamed) - dependencies.of(packed)) & set(
            generic.symbols_inside()
        )
        if not reads or not (reused or is_constant):
            continue
        for axis, (name, extent) in enumerate(generic.loops):
            if name not in dependencies.of(packed):
                continue
            lanes = vector_lanes(target, reduce)
            widths = [vectors * lanes for vectors in range(1, 5)]
            if name in dependencies.of(streamed):  # as in a grouped convolution
                widths += [lanes >> shift for shift in (1, 2) if lanes >> shift >= MIN_WIDTH]
                widths = [w for w in widths if _is_shared(generic, streamed, axis, w)]
            if widths:
                rows = estimate(product(e for n, e in generic.loops if n in reused))
                depth = estimate(product(e for _, e in reduce.loops))
                column_bytes = depth * shaped_type(reads[0].source).dtype.bytes
                streams = MAX_ROWS < rows <= FEW_ROWS and column_bytes * max(widths) >= L1_BYTES
                width = min(widths, key=lambda w: _cost(target, lanes, extent, w, streams))
                rank = estimate(extent) >= MIN_WIDTH, is_constant, estimate(extent) >= lanes, axis
                candidates.append((rank, Tiling(reduce, streamed, packed, axis, width)))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _is_shared(generic: GenericOp, streamed: SSAValue, axis: int, width: int) -> bool:
    """Whether all lanes of a panel see the same value of the streamed factor."""
    read, name = read_of(streamed), generic.loops[axis][0]
    if read is None:
        return False
    dependencies = Dependencies(generic)
    if any(name in dependencies.of_symbol(s) for s in symbols_of(*read.indices) - {name}):
        return False  # an index from data varies along the panel
    ranges = ranges_in(generic).within([("l0", width)])
    in_panel = {name: symbol("p0") * width + symbol("l0")}
    return "l0" not in symbols_of(*(ranges.simplify(substitute(i, in_panel)) for i in read.indices))


def _cost(target: Target, lanes: int, extent: Size, width: int, streams: bool) -> float:
    """Time for one row and one step, in FMA slots. Loads mostly overlap with arithmetic, though
    those of the panel come from further away. If it `streams`, they also hold up its prefetch."""
    vectors = -(-width // lanes)
    rows = tile_rows(target, vectors)
    fmas, loads = rows * vectors, rows + vectors
    panels, rest = divmod(estimate(extent), width)
    return (
        (panels + 1.03 if rest else panels)
        * (max(fmas, loads, BUSY_ACCUMULATORS) + 0.1 * (loads + (8 if streams else 3) * vectors))
        / rows
    )
