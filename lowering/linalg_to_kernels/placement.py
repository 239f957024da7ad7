"""Decides which tensors are written straight into the memory of others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.generics import is_view
from ...dialects.flow import BinderOp, BindOp, LoopOp, YieldOp, host_blocks, host_ops
from ...dialects.kern import axis_indices
from ...dialects.lin.concat import ConcatOp
from ...dialects.lin.ops import GenericOp, ReadOp
from ...dialects.lin.routines import RoutineOp
from ...dialects.sym.indexing import linearize, reshape_indices
from ...dialects.sym.ranges import Ranges, count_divisions
from ...dialects.sym.size import Shape, Size, substitute
from ...dialects.sym.types import Layout, TensorType, tensor_type


@dataclass(frozen=True)
class Place:
    """The memory of the tensor `owner`, and where in it the element `[d0, d1, ...]` lies."""

    owner: SSAValue
    address: Size

    def seen_through(self, indices: Shape, type: TensorType) -> Place:
        """The place of a tensor of `type`, whose elements are ours at `indices`."""
        address = substitute(self.address, {f"d{axis}": i for axis, i in enumerate(indices)})
        ranges = Ranges((f"d{axis}", size) for axis, size in enumerate(type.shape))
        return Place(self.owner, ranges.simplify(address))


class Placement:
    """Goes from the results back to their sources, so that nested views end in one buffer."""

    def __init__(self, block: Block) -> None:
        self._places: dict[SSAValue, Place] = {}
        # Memory that is changed or taken over while other readers of a view in it might remain.
        self._exclusive: set[SSAValue] = set()
        # An op's memory is allocated at its first part, so no binder may lie between the two.
        self._stretches: dict[Operation, tuple[Block, int]] = {}
        for inner in host_blocks(block):
            binders = accumulate(isinstance(op, BinderOp) for op in inner.ops)
            self._stretches.update(
                (op, (inner, n)) for op, n in zip(inner.ops, binders, strict=True)
            )
        ops = list(host_ops(block))
        for op in ops:
            for value in owned_operands(op):
                self.place_of(value)
            if isinstance(op, LoopOp | RoutineOp):
                self._exclusive.update(op.operands)
        for op in reversed(ops):
            if isinstance(op, ConcatOp):
                # Extending may move the old elements, so it must wait until they have been read.
                waits = (old := extended_by(op)) and not old.has_one_use()
                for position, part in enumerate(op.parts):
                    if _fits_into(op, position) and not waits:
                        self._propose(part, self.place_of_part(op, position), op)
            elif isinstance(op, GenericOp) and (source := _reshaped_by(op)):
                if place := self._place_before_reshape(op, source):
                    self._propose(source, place, op)

    def place_of(self, value: SSAValue) -> Place:
        if value not in self._places:
            type = tensor_type(value)
            self._places[value] = Place(value, type.address(axis_indices(type.shape, type.halo)))
        return self._places[value]

    def place_of_part(self, concat: ConcatOp, position: int) -> Place:
        type = tensor_type(concat.parts[position])
        indices = list(axis_indices(type.shape, tensor_type(concat.result).halo))
        indices[concat.axis] += concat.offsets()[position]
        return self.place_of(concat.result).seen_through(tuple(indices), type)

    def is_in_place(self, generic: GenericOp) -> bool:
        """Whether a generic is a reshape that has nothing left to copy."""
        source = _reshaped_by(generic)
        return bool(source) and self.place_of(source) == self._place_before_reshape(generic, source)

    def _place_before_reshape(self, generic: GenericOp, source: SSAValue) -> Place | None:
        type = tensor_type(source)
        indices = reshape_indices(axis_indices(type.shape), type.shape, generic.type.shape)
        outer = self.place_of(generic.results[0])
        place = outer.seen_through(indices, type)
        return place if count_divisions(place.address) <= count_divisions(outer.address) else None

    def _propose(self, value: SSAValue, place: Place, user: Operation) -> None:
        owner = value.owner
        if (
            isinstance(owner, GenericOp | ConcatOp)
            and self._stretches[owner] == self._stretches[user]
        ):
            if place.owner not in self._exclusive or value.has_one_use():
                self._places.setdefault(value, place)


def owned_operands(op: Operation) -> Sequence[SSAValue]:
    """The operands that need whole, row-major memory of their own."""
    return op.operands if isinstance(op, ReturnOp | YieldOp | LoopOp | RoutineOp | BindOp) else ()


def extended_by(concat: ConcatOp) -> SSAValue | None:
    """The loop-carried tensor that a concat appends to, if nothing needs it afterwards."""
    first = concat.parts[0]
    carried = first.owner is concat.parent and isinstance(concat.parent_op(), LoopOp)
    appends = concat.axis == 0 and tensor_type(concat.result).layout == Layout()
    return first if carried and appends and _is_last_use(concat, first) else None


def _is_last_use(op: Operation, value: SSAValue) -> bool:
    """Whether `op` uses a value of its own block once, and all other uses come before it."""
    block = op.parent
    assert block is not None
    users = [block.find_ancestor_op_in_block(use.operation) for use in value.uses]
    others = [user for user in users if user is not op]
    return len(others) == len(users) - 1 and all(
        user is not None and user.is_before_in_block(op) for user in others
    )


def _fits_into(concat: ConcatOp, position: int) -> bool:
    """Whether a part would have the layout that its readers and its producer were promised."""
    whole, part = tensor_type(concat.result), tensor_type(concat.parts[position]).layout
    if part.halo != whole.halo or not part.block or not whole.layout.block:
        return part == whole.layout
    axis, run = whole.layout.block
    aligned = (
        axis != concat.axis or run == whole.shape[axis] or concat.offsets()[position] % run == 0
    )
    return part.block[0] == axis and aligned


def _reshaped_by(generic: GenericOp) -> SSAValue | None:
    """The tensor that a generic copies without changing the order or the type of its elements."""
    read = generic.yielded.owner
    if not isinstance(read, ReadOp) or read.padding is not None or not is_view(generic):
        return None
    source, result = tensor_type(read.source), generic.type
    if (source.layout, result.layout) != (Layout(), Layout()):
        return None
    in_order = Ranges(generic.loops).simplify(read.address) == linearize(
        generic.indices, result.shape
    )
    return (
        read.source
        if in_order and (source.count, source.dtype) == (result.count, result.dtype)
        else None
    )
