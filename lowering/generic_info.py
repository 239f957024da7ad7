"""What the schedules need to know of a generic: its addresses, its work, and where vectors pay."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation

from ..dialects.lin.analysis import Dependencies, ranges_in
from ..dialects.lin.nests import Nest, typical_stride
from ..dialects.lin.ops import AccessOp, LoopNestOp, ReadOp, ReduceOp, WriteOp
from ..dialects.lin.routines import LoadOp
from ..dialects.sym.ops import mentioned_sizes
from ..dialects.sym.size import Size, estimate, product, substitute, symbols_of
from ..dialects.sym.types import shaped_type

# Costs in units of one load.
ARITHMETIC_COST = 0.5
HORIZONTAL_COST = 6.0


class GenericInfo:
    def __init__(self, generic: LoopNestOp, lanes: int) -> None:
        self.generic, self.lanes = generic, lanes
        self.ranges = ranges_in(generic)
        self.dependencies = Dependencies(generic)
        self._nests: dict[Operation, Nest] = {}

    def address(self, op: AccessOp) -> Size:
        return self.ranges.simplify(op.address)

    def bounds_to_test(self, read: ReadOp) -> list[tuple[Size, Size]]:
        """The indices of a padded read that may be out of range, each with its axis's size."""
        axes = zip(read.indices, shaped_type(read.source).shape, strict=True)
        return [axis for axis in axes if read.padding and not self.ranges.is_within(*axis)]

    def nest(self, op: LoopNestOp) -> Nest:
        """The op's loops, split where addresses are blocked and merged where contiguous."""
        if op not in self._nests:
            sizes = dict.fromkeys(size for inner in op.body.walk() for size in self._sizes(inner))
            self._nests[op] = Nest.of(op.loops, sizes, self.ranges).split().merge()
        return self._nests[op]

    def address_in(self, nest: Nest, op: AccessOp) -> Size:
        return nest.ranges.simplify(substitute(self.address(op), nest.indices))

    def varies_with(self, nest: Nest, op: Operation) -> frozenset[str]:
        """The loops of `nest` along which the op's outcome varies."""
        indices = (nest.indices.get(name, 0) for name in self.dependencies.of(op))
        return symbols_of(*indices).intersection(name for name, _ in nest.loops)

    def work(self, op: Operation) -> Size:
        """About how many scalar operations one execution takes."""
        if not isinstance(op, LoopNestOp):
            return 1
        return product(extent for _, extent in op.loops) * sum(map(self.work, op.body.ops))

    def vector_loop(self, op: LoopNestOp) -> str | None:
        """The loop of the op's nest that is cheapest to run in vectors, if any beats scalars."""
        if self.lanes == 1 or any(isinstance(inner, LoadOp) for inner in op.walk()):
            return None
        return min(
            [None, *(name for name, _ in self.nest(op).loops[::-1])],
            key=lambda name: self._cost(op, name),
        )

    def lanes_for(self, extent: Size) -> int:
        """A short loop gets a short vector."""
        return (
            min(self.lanes, 1 << (extent - 1).bit_length())
            if isinstance(extent, int) and extent
            else self.lanes
        )

    def _cost(self, op: LoopNestOp, name: str | None) -> float:
        nest, total = self.nest(op), HORIZONTAL_COST * bool(name and isinstance(op, ReduceOp))
        extents = {index: max(estimate(extent), 1) for index, extent in nest.loops}
        for inner in op.body.ops:
            varying = self.varies_with(nest, inner)
            count = float(estimate(product(extents[index] for index in varying)))
            if name in varying:
                vectors = -(-extents[name] // self.lanes)
                total += count * self._vector_cost(inner, nest, name) * vectors / extents[name]
            elif isinstance(inner, ReduceOp):
                total += count * self._cost(inner, self.vector_loop(inner))
            else:
                total += count * (1 if isinstance(inner, AccessOp) else ARITHMETIC_COST)
        return total

    def _vector_cost(self, op: Operation, nest: Nest, name: str) -> float:
        if isinstance(op, ReduceOp):
            trips = estimate(product(extent for _, extent in op.loops))
            return trips * sum(self._vector_cost(inner, nest, name) for inner in op.body.ops)
        if not isinstance(op, AccessOp):
            return ARITHMETIC_COST
        from_data = (s for s in symbols_of(*op.indices) if s not in nest.indices)
        gathers = any(
            name in symbols_of(nest.indices.get(i, 0))
            for s in from_data
            for i in self.dependencies.of_symbol(s)
        )
        if typical_stride(self.address_in(nest, op), name) <= 1 and not gathers:
            return 1
        return self.lanes_for(dict(nest.loops)[name]) * (1.5 if isinstance(op, WriteOp) else 1)

    def _sizes(self, op: Operation) -> Iterator[Size]:
        """Every expression that code for the op evaluates."""
        if not isinstance(op, AccessOp):
            yield from mentioned_sizes(op)
            return
        yield self.address(op)
        if isinstance(op, ReadOp):
            yield from (index for index, _ in self.bounds_to_test(op))
