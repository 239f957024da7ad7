"""Refuses the accesses and the views that provably leave their memory.

No proof of the opposite is asked for. What is refused is outside at some step of its loops, for all
sizes at which those loops run. What depends on data or on a condition is left alone.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from xdsl.ir import Operation

from ..kern import BufferType, KernelOp, ViewOp, buffer_type
from ..lin.ops import AccessOp, Loops, ReadOp, enclosing_loops, ranges_at
from ..lin.routines import ExitOp, ForOp
from ..lin.winograd import GuardOp
from ..locations import invalid
from ..sym.ranges import Ranges
from ..sym.size import Size, estimate, substitute, symbol, symbols_of
from ..sym.types import ShapedType, shaped_type

# The corners grow as a power of the loops that an index mentions.
_MOST_CORNERS = 256


@dataclass(frozen=True)
class Escape:
    """The value of an index at a step of its loops where it is outside."""

    value: Size
    step: tuple[tuple[str, Size], ...]

    def __str__(self) -> str:
        step = ", ".join(f"{name} = {value}" for name, value in self.step)
        return f"{self.value} at {step}" if step else str(self.value)


@lru_cache(maxsize=1 << 12)
def find_escape(
    index: Size, first: Size, end: Size, loops: Loops, from_data: Loops = ()
) -> Escape | None:
    """A corner of the loops where `first <= index < end` fails, whatever the other symbols are."""
    if Ranges([*loops, *from_data]).is_within(index - first, end - first):
        return None
    if not symbols_of(*(extent for _, extent in loops)).isdisjoint(dict(from_data)):
        return None
    for corner in _corners(loops, index):
        ranges = Ranges((name, substitute(extent, corner)) for name, extent in from_data)
        if any(estimate(extent) < 1 for extent in ranges.extents.values()):
            continue
        value = substitute(index, corner)
        if ranges.is_nonnegative(value - end) or ranges.is_nonnegative(first - 1 - value):
            step = tuple(item for item in corner.items() if item[0] in symbols_of(index))
            return Escape(value, step)
    return None


def _corners(loops: Loops, index: Size) -> Iterator[dict[str, Size]]:
    """The first and the last steps of the loops that matter, unless a loop is empty."""
    mentioned = symbols_of(index, *(extent for _, extent in loops))
    choices = [(False, True) if name in mentioned else (False,) for name, _ in loops]
    for choice in itertools.islice(itertools.product(*choices), _MOST_CORNERS):
        corner: dict[str, Size] = {}
        for (name, extent), is_last in zip(loops, choice, strict=True):
            steps = substitute(extent, corner)
            if estimate(steps) < 1:
                break
            corner[name] = steps - 1 if is_last else 0
        else:
            yield corner


def verify_access(op: AccessOp) -> None:
    if _is_conditional(op):
        return
    type = shaped_type(op.source)
    loops = enclosing_loops(op)
    if _may_be_checked_away(type, loops):
        return
    from_data = tuple(item for item in ranges_at(op).extents.items() if item not in loops)
    for axis, (before, after) in enumerate(_margins(type)):
        size = type.shape[axis]
        if escape := find_escape(op.indices[axis], -before, size + after, loops, from_data):
            halo = f" and a halo of {before}:{after}" if before or after else ""
            advice = "; 'else %value' pads a read" if isinstance(op, ReadOp) else ""
            reason = f"index {axis} is {escape}, outside an axis of size {size}{halo}"
            raise invalid(op, reason + advice)


def _may_be_checked_away(memory: ShapedType, loops: Loops) -> bool:
    """An empty tensor is reshaped or split in loops that only a check shows to be empty too."""
    return memory.count == 0 and bool(symbols_of(*(extent for _, extent in loops)))


def _margins(type: ShapedType) -> tuple[tuple[int, int], ...]:
    return type.halo or ((0, 0),) * len(type.shape)


def _is_conditional(access: AccessOp) -> bool:
    """Whether there are steps of its loops at which it may touch no memory."""
    if isinstance(access, ReadOp):
        users = (use.operation for use in access.result.uses)
        if access.padding is not None or any(_takes_only_taps(user, access) for user in users):
            return True
    op: Operation | None = access
    while op := op.parent_op():
        if isinstance(op, ForOp):
            if op.condition or any(isinstance(inner, ExitOp) for inner in op.body.ops):
                return True
    return False


def _takes_only_taps(user: Operation, read: ReadOp) -> bool:
    return isinstance(user, GuardOp) and user.weight is read.result


def verify_layouts(op: Operation) -> None:
    """Only a view may reach beyond the shape of a buffer, since only its memory is known."""
    if isinstance(op, ViewOp | KernelOp):
        return
    blocks = (block for region in op.regions for block in region.blocks)
    for type in (*op.result_types, *(type for block in blocks for type in block.arg_types)):
        if isinstance(type, BufferType) and (type.halo or not type.data.is_dense):
            raise invalid(op, f"{type} must be row-major; kern.view gives memory another layout")


def verify_view(op: ViewOp) -> None:
    offset: Size = 0
    memory = op.result
    while isinstance(memory.owner, ViewOp):
        offset += memory.owner.offset.data[0]
        memory = memory.owner.source
    whole = buffer_type(memory)
    if not whole.data.is_dense or whole.halo:
        return  # an argument, of whose memory the type shows only a part
    view = buffer_type(op.result)
    if 0 in view.shape:
        return
    loops: list[tuple[str, Size]] = []
    indices: list[Size] = []
    for axis, (before, after) in enumerate(_margins(view)):
        loops.append((f"d{axis}", before + view.shape[axis] + after))
        indices.append(symbol(f"d{axis}") - before)
    if _may_be_checked_away(whole, tuple(loops)):
        return
    if escape := find_escape(offset + view.address(indices), 0, whole.count, tuple(loops)):
        raise invalid(op, f"it reaches element {escape.value} of memory that has {whole.count}")
