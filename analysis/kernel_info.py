"""What schedules need to know of a kernel's loop nest: its addresses, its loops and its work."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, SSAValue

from ..dialects.lin.ops import AccessOp, LoopNestOp, ReadOp, ReduceOp, ScheduledOp, WriteOp
from ..dialects.lin.winograd import FilterOp
from ..dialects.sym.ops import mentioned_sizes
from ..dialects.sym.size import Size, substitute, symbols_of
from ..dialects.sym.types import shaped_type
from ..processors import Processor
from .generics import Dependencies, ops_behind, ranges_in
from .nests import Nest
from .products import count_of

T = TypeVar("T")


class KernelInfo:
    """`generic` is a `lin.generic` or a `lin.routine` on buffers, which `processor` will run."""

    def __init__(self, generic: ScheduledOp, processor: Processor) -> None:
        self.generic = generic
        self.processor = processor
        self.ranges = ranges_in(generic)
        self.dependencies = Dependencies(generic)
        self._nests: dict[Operation, Nest] = {}
        self._ops_behind: dict[SSAValue, list[Operation]] = {}
        self._remembered: dict[Hashable, Any] = {}

    def remembered(self, derive: Callable[..., T], *arguments: Hashable) -> T:
        """`derive(self, *arguments)`, which is called only once."""
        if (key := (derive, *arguments)) not in self._remembered:
            self._remembered[key] = derive(self, *arguments)
        return self._remembered[key]

    @property
    def write(self) -> WriteOp:
        """What a generic ends in."""
        write = self.generic.body.last_op
        assert isinstance(write, WriteOp)
        return write

    def ops_behind(self, value: SSAValue) -> list[Operation]:
        """The ops that a value is computed by, in order."""
        if value not in self._ops_behind:
            self._ops_behind[value] = ops_behind(value, self.generic)
        return self._ops_behind[value]

    def address(self, op: AccessOp) -> Size:
        return self.ranges.simplify(op.address)

    def bounds_to_test(self, read: ReadOp) -> list[tuple[Size, Size]]:
        """The indices of a padded read that may be out of range, each with its axis's size."""
        if read.padding is None:
            return []
        axes = zip(read.indices, shaped_type(read.source).shape, strict=True)
        return [axis for axis in axes if not self.ranges.is_within(*axis)]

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

    def uneven_loops(self, op: LoopNestOp) -> frozenset[str]:
        """The loops of the op's nest along which a reduction inside it changes its length.

        Lanes along such a loop could not share the reduction's loop.
        """
        nested = (inner for inner in op.body.walk() if isinstance(inner, ReduceOp))
        names = symbols_of(*(count_of(inner.loops) for inner in nested))
        causes = (cause for name in names for cause in self.dependencies.of_symbol(name))
        return symbols_of(*(self.nest(op).indices.get(cause, 0) for cause in causes))

    def work(self, op: Operation) -> Size:
        """About how many scalar operations one execution takes."""
        if isinstance(op, FilterOp):  # a product and a sum, for which integers are widened first
            return 2 if op.sample.type == f32 else 4
        if not isinstance(op, LoopNestOp):
            return 1
        return count_of(op.loops) * sum(map(self.work, op.body.ops))

    def _sizes(self, op: Operation) -> Iterator[Size]:
        """Every expression that code for the op evaluates."""
        if not isinstance(op, AccessOp):
            yield from mentioned_sizes(op)
            return
        yield self.address(op)
        if isinstance(op, ReadOp):
            yield from (index for index, _ in self.bounds_to_test(op))
