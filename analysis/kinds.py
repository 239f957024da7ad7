"""The kinds of kernel, by which symbols, profiles and schedule files name them."""

from __future__ import annotations

from ..dialects.lin.ops import GenericOp, ReadOp, ScheduledOp, WriteOp
from ..dialects.lin.winograd import winograd_in
from .generics import is_contraction, reductions
from .products import attend_in

# The kinds that a target's general schedule cannot run.
SPECIAL_KINDS = ("routine", "attention", "winograd")


def kind_of(op: ScheduledOp) -> str:
    if not isinstance(op, GenericOp):
        return "routine"
    if attend_in(op):
        return "attention"
    if winograd_in(op):
        return "winograd"
    if sums := reductions(op):
        is_tiled = len(sums) == 1 or "columns" in (op.schedule.values if op.schedule else ())
        return "contraction" if is_tiled and is_contraction(sums[0], op) else "reduction"
    write = op.body.last_op
    if isinstance(write, WriteOp) and isinstance(write.value.owner, ReadOp):
        return "copy"
    return "map"
