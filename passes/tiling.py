"""Chooses the register tile of a contraction from the target's description.

A tile is some rows by some vectors. Each step loads the vectors from a packed panel of one factor,
and broadcasts one value of the other factor for each row.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from ..dialects.lin.analysis import Dependencies, contraction_in, factors, ranges_in
from ..dialects.lin.ops import GenericOp, IndexOp, ReadOp, ReduceOp
from ..dialects.sym.size import Size, estimate, substitute, symbol, symbols_of
from ..dialects.sym.types import shaped_type
from ..target import Target

# Each row needs an address register.
MAX_ROWS = 8
# Two FMAs start per cycle and take four cycles each, so fewer accumulators leave the units idle.
BUSY_ACCUMULATORS = 8
MIN_WIDTH = 4


@dataclass(frozen=True)
class Tiling:
    """`packed` goes into panels that are `width` wide along the parallel loop `axis`."""

    reduce: ReduceOp
    streamed: SSAValue
    packed: ReadOp
    axis: int
    width: int


def tile_rows(target: Target, vectors: int) -> int:
    """As many rows as leave registers for a step's vectors and one broadcast."""
    return min(MAX_ROWS, (target.registers - vectors - 1) // vectors)


def choose_tiling(generic: GenericOp, constants: set[SSAValue], target: Target) -> Tiling | None:
    """None if the generic is no contraction, or if no factor is shared along a vector."""
    reduce = contraction_in(generic)
    pair = reduce and factors(reduce)
    if not reduce or not pair or any(isinstance(op, IndexOp | ReduceOp) for op in reduce.body.ops):
        return None
    dependencies = Dependencies(generic)
    data_indices = {op.loop[0] for op in generic.body.ops if isinstance(op, IndexOp)}
    candidates: list[tuple[tuple[int, ...], Tiling]] = []
    for streamed, other in pair, pair[::-1]:
        packed = other.owner
        if not isinstance(packed, ReadOp) or data_indices & symbols_of(*packed.indices):
            continue
        is_constant = packed.source in constants
        reused = (dependencies.of(streamed) - dependencies.of(packed)) & set(
            generic.symbols_inside()
        )
        if packed.padding is not None or not (reused or is_constant):
            continue
        for axis, (name, extent) in enumerate(generic.loops):
            if name not in dependencies.of(packed):
                continue
            lanes = target.vector_bytes // shaped_type(packed.source).dtype.compute.bytes
            widths = [vectors * lanes for vectors in range(1, 5)]
            if name in dependencies.of(streamed):  # as in a grouped convolution
                widths += [lanes >> shift for shift in (1, 2) if lanes >> shift >= MIN_WIDTH]
                widths = [w for w in widths if _is_shared(generic, streamed, axis, w)]
            if widths:
                width = min(widths, key=lambda w: _cost(target, lanes, extent, w))
                rank = estimate(extent) >= MIN_WIDTH, is_constant, estimate(extent) >= lanes, axis
                candidates.append((rank, Tiling(reduce, streamed, packed, axis, width)))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _is_shared(generic: GenericOp, streamed: SSAValue, axis: int, width: int) -> bool:
    """Whether all lanes of a panel see the same value of the streamed factor."""
    read, name = streamed.owner, generic.loops[axis][0]
    if not isinstance(read, ReadOp):
        return False
    dependencies = Dependencies(generic)
    if any(name in dependencies.of_symbol(s) for s in symbols_of(*read.indices) - {name}):
        return False  # an index from data varies along the panel
    ranges = ranges_in(generic).within([("l0", width)])
    in_panel = {name: symbol("p0") * width + symbol("l0")}
    return "l0" not in symbols_of(*(ranges.simplify(substitute(i, in_panel)) for i in read.indices))


def _cost(target: Target, lanes: int, extent: Size, width: int) -> float:
    """Time for one row and one step, in FMA slots. Loads mostly overlap with arithmetic, though
    those of the panel come from further away."""
    vectors = -(-width // lanes)
    rows = tile_rows(target, vectors)
    fmas, loads = rows * vectors, rows + vectors
    panels, rest = divmod(estimate(extent), width)
    return (
        (panels + 1.03 if rest else panels)
        * (max(fmas, loads, BUSY_ACCUMULATORS) + 0.1 * (loads + 3 * vectors))
        / rows
    )
