"""Puts the buffers that are not returned into one arena, where they share slots by liveness.

Needs launches, behind the checks on their sizes. A slot is as large as its largest buffer, for
whatever the sizes turn out to be. The verifier checks that no two live buffers share a slot.

    %a = kern.alloc : !kern.buffer<[n], f32>           %s, %t = kern.arena [4*n, 4*n]
    %b = kern.alloc : !kern.buffer<[n], f32>     ->    %a = kern.slot %s : !kern.buffer<[n], f32>
    (the last use of %a)                               %b = kern.slot %t : !kern.buffer<[n], f32>
    %c = kern.alloc : !kern.buffer<[n], f32>           %c = kern.slot %s : !kern.buffer<[n], f32>
"""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, SSAValue

from ..dialects.kern import AllocOp, ArenaOp, SlotOp, buffer_type, root_buffer
from ..dialects.rewriting import erase, insert_before
from ..dialects.sym.size import Size, estimate, maximum
from ..target import Target
from .base import FunctionPass


@dataclass(frozen=True)
class PlanMemory(FunctionPass):
    """Share one arena among the intermediate buffers, by liveness."""

    name = "plan-memory"

    def rewrite(self, block: Block, target: Target) -> None:
        if any(isinstance(op, ArenaOp) for op in block.ops):
            return
        ops = list(block.ops)
        last_use: dict[SSAValue, int] = {}
        for time, op in enumerate(ops):
            used = (operand for inner in op.walk() for operand in (*inner.operands, *op.results))
            last_use.update(dict.fromkeys(map(root_buffer, used), time))
        slots: list[_Slot] = []
        for time, op in enumerate(ops):
            if isinstance(op, AllocOp) and last_use.setdefault(op.result, time) < len(ops) - 1:
                size = buffer_type(op.result).bytes
                slot = _choose([slot for slot in slots if slot.free_after < time], estimate(size))
                if slot is None:
                    slots.append(slot := _Slot(size))
                slot.size, slot.free_after = maximum(slot.size, size), last_use[op.result]
                slot.members.append(op)
        if slots:
            _replace_allocations(slots)


@dataclass
class _Slot:
    size: Size
    free_after: int = 0
    members: list[Operation] = field(default_factory=list)


def _choose(free: list[_Slot], size: int) -> _Slot | None:
    """The tightest slot that fits, else the largest. The one used last is likeliest in cache."""

    def waste(slot: _Slot) -> tuple[bool, int, int]:
        room = estimate(slot.size)
        return room < size, abs(room - size), -slot.free_after

    return min(free, key=waste, default=None)


def _replace_allocations(slots: list[_Slot]) -> None:
    arena = insert_before(slots[0].members[0], ArenaOp.of(tuple(slot.size for slot in slots)))
    for slot, token in zip(slots, arena.results, strict=True):
        token.name_hint = "slot"
        for alloc in slot.members:
            placed = SlotOp.create(operands=[token], result_types=alloc.result_types)
            alloc.results[0].replace_all_uses_with(insert_before(alloc, placed).results[0])
            erase(alloc)
