"""Decides which tensors are written straight into the memory of others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.declined import Declined
from ...analysis.generics import is_view
from ...dialects.ctrl import (
    BinderOp,
    BindOp,
    CallOp,
    LoopOp,
    RepeatOp,
    YieldOp,
    host_blocks,
    host_ops,
)
from ...dialects.kern import axis_indices
from ...dialects.lin.concat import ConcatOp
from ...dialects.lin.ops import GenericOp, ReadOp
from ...dialects.lin.routines import RoutineOp
from ...dialects.lin.update import UpdateOp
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
        self._segments = _segments_between_binders(block)
        # By concat and position, why a part that is computed here is not written in place.
        self.declined_parts: dict[tuple[ConcatOp, int], Declined] = {}
        ops = list(host_ops(block))
        for op in ops:
            for value in owned_operands(op):
                self.place_of(value)
            if isinstance(op, LoopOp | RoutineOp):
                self._exclusive.update(op.operands)
        for op in reversed(ops):
            if isinstance(op, ConcatOp):
                self._place_parts(op)
            elif isinstance(op, UpdateOp):
                self._place_rows(op)
            elif isinstance(op, GenericOp):
                self._place_source_of_reshape(op)

    def _place_parts(self, concat: ConcatOp) -> None:
        for position, part in enumerate(concat.parts):
            if not isinstance(part.owner, GenericOp | ConcatOp):
                continue
            owner = self.place_of(concat.result).owner
            declined = _why_not_in_concat(concat, position)
            declined = declined or self._why_not_placed(part, owner, concat)
            if declined:
                self.declined_parts[concat, position] = declined
            else:
                self._places[part] = self.place_of_part(concat, position)

    def _place_rows(self, update: UpdateOp) -> None:
        """They are written in place, unless the rows that they replace are still needed."""
        producer = update.rows.owner
        if not isinstance(producer, GenericOp) or not update.rows.has_one_use():
            return
        if not update.only_appends:
            users = users_in(update.parent, update.state)
            if any(not user.is_before_in_block(producer) for user in users - {update}):
                return
        if not self._why_not_placed(update.rows, update.result, update):
            self._places[update.rows] = self.place_of_rows(update)

    def _place_source_of_reshape(self, generic: GenericOp) -> None:
        source = _reshaped_by(generic)
        if source is not None and _is_unchanging_input(source):
            self._place_in_input(generic.results[0], source)
        if source is None or not isinstance(source.owner, GenericOp | ConcatOp):
            return
        place = self._place_before_reshape(generic, source)
        if place and not self._why_not_placed(source, place.owner, generic):
            self._places[source] = place

    def _place_in_input(self, reshaped: SSAValue, input: SSAValue) -> None:
        is_only_read = all(isinstance(use.operation, ReadOp) for use in reshaped.uses)
        if is_only_read and reshaped not in self._places:
            self._places[reshaped] = Place(input, self.place_of(reshaped).address)

    def _why_not_placed(self, value: SSAValue, owner: SSAValue, user: Operation) -> Declined | None:
        """Why a computed value cannot lie in the memory of the tensor `owner`."""
        assert isinstance(value.owner, Operation)
        if value in self._places:
            return Declined("it is also an output, or lies in another place already")
        if isinstance(owner.owner, UpdateOp) and user is not owner.owner:
            return Declined("the state that it goes into is still being read")
        if self._segments[value.owner] != self._segments[user]:
            return Declined("control flow or a size that depends on data lies in between")
        if owner in self._exclusive and not value.has_one_use():
            return Declined("it has other readers, and a loop or sequential code changes the whole")
        return None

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

    def place_of_rows(self, update: UpdateOp) -> Place:
        type = tensor_type(update.rows)
        row, *others = axis_indices(type.shape)
        return self.place_of(update.result).seen_through((update.first + row, *others), type)

    def is_in_place(self, generic: GenericOp) -> bool:
        """Whether a generic is a reshape that has nothing left to copy."""
        source = _reshaped_by(generic)
        if source is None:
            return False
        if self.place_of(generic.results[0]).owner is source:
            return True
        return self.place_of(source) == self._place_before_reshape(generic, source)

    def _place_before_reshape(self, generic: GenericOp, source: SSAValue) -> Place | None:
        type = tensor_type(source)
        indices = reshape_indices(axis_indices(type.shape), type.shape, generic.type.shape)
        outer = self.place_of(generic.results[0])
        place = outer.seen_through(indices, type)
        return place if count_divisions(place.address) <= count_divisions(outer.address) else None


def _segments_between_binders(function: Block) -> dict[Operation, tuple[Block, int]]:
    """For each op, its block and the binders up to it.

    An op's memory is allocated at its first part, so no binder may lie between the two.
    """
    segments: dict[Operation, tuple[Block, int]] = {}
    for block in host_blocks(function):
        binders = 0
        for op in block.ops:
            if isinstance(op, BinderOp):
                binders += 1
            segments[op] = block, binders
    return segments


def owned_operands(op: Operation) -> Sequence[SSAValue]:
    """The operands that need whole, row-major memory of their own."""
    takes_whole = ReturnOp | YieldOp | LoopOp | RepeatOp | RoutineOp | BindOp | CallOp
    return op.operands if isinstance(op, takes_whole) else ()


def extended_by(concat: ConcatOp) -> SSAValue | None:
    """The loop-carried tensor that a concat appends to, if nothing needs it afterwards."""
    first = concat.parts[0]
    carried = first.owner is concat.parent and isinstance(concat.parent_op(), LoopOp)
    appends = concat.axis == 0 and tensor_type(concat.result).layout == Layout()
    return first if carried and appends and _is_last_use(concat, first) else None


def users_in(block: Block | None, value: SSAValue) -> set[Operation]:
    """The ops of a block that use a value, themselves or in their regions."""
    assert block is not None
    users = (block.find_ancestor_op_in_block(use.operation) for use in value.uses)
    return {user for user in users if user is not None}


def _is_last_use(op: Operation, value: SSAValue) -> bool:
    """Whether `op` uses a value of its own block once, and all other uses come before it."""
    block = op.parent
    assert block is not None
    users = [block.find_ancestor_op_in_block(use.operation) for use in value.uses]
    others = [user for user in users if user is not op]
    if len(others) != len(users) - 1:
        return False
    return all(user is not None and user.is_before_in_block(op) for user in others)


def _why_not_in_concat(concat: ConcatOp, position: int) -> Declined | None:
    extended = extended_by(concat)
    if extended is not None and not extended.has_one_use():
        return Declined("appending may move the old elements, so it waits until they are read")
    if not _fits_into(concat, position):
        return Declined("its blocks of channels or its margins are not those of the whole")
    return None


def _fits_into(concat: ConcatOp, position: int) -> bool:
    """Whether a part would have the layout that its readers and its producer were promised."""
    whole = tensor_type(concat.result)
    part = tensor_type(concat.parts[position]).layout
    if part.halo != whole.halo or not part.block or not whole.layout.block:
        return part == whole.layout
    axis, run = whole.layout.block
    if part.block[0] != axis:
        return False
    if axis != concat.axis or run == whole.shape[axis]:
        return True
    return concat.offsets()[position] % run == 0


def _is_unchanging_input(value: SSAValue) -> bool:
    is_input = isinstance(value.owner, Block) and isinstance(value.owner.parent_op(), FuncOp)
    return is_input and not any(isinstance(use.operation, UpdateOp) for use in value.uses)


def _reshaped_by(generic: GenericOp) -> SSAValue | None:
    """The tensor that a generic copies without changing the order or the type of its elements."""
    read = generic.yielded.owner
    if not isinstance(read, ReadOp) or read.padding is not None or not is_view(generic):
        return None
    source = tensor_type(read.source)
    result = generic.type
    if source.layout != Layout() or result.layout != Layout():
        return None
    if source.count != result.count or source.dtype != result.dtype:
        return None
    address = Ranges(generic.loops).simplify(read.address)
    return read.source if address == linearize(generic.indices, result.shape) else None
