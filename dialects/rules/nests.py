"""What passes and schedules take for granted in a `lin.generic` or a `lin.routine`."""

from __future__ import annotations

from xdsl.ir import Operation

from ..lin.ops import GenericOp, IndexOp, LoopNestOp, ReadOp, ScheduledOp, WriteOp
from ..lin.routines import LoadOp
from ..locations import invalid
from ..sym.size import Size


def verify_nest(nest: ScheduledOp) -> None:
    ops = list(nest.walk())
    _verify_extents(ops)
    written = {op.source for op in ops if isinstance(op, WriteOp)}
    for op in ops:
        if isinstance(op, ReadOp) and op.source in written:
            raise invalid(op, "reads may be moved, so what is also written needs lin.load")
        if not isinstance(nest, GenericOp):
            continue
        if isinstance(op, LoadOp):
            raise invalid(op, "it belongs in a lin.routine; a lin.generic has lin.read")
        if isinstance(op, WriteOp) and op is not nest.body.last_op:
            raise invalid(op, "a lin.generic writes once, at its end")


def _verify_extents(ops: list[Operation]) -> None:
    """Proofs about a nest know each index by its name alone."""
    extents: dict[str, Size] = {}
    for op in ops:
        if not isinstance(op, LoopNestOp | IndexOp):
            continue
        for name, extent in op.nest.data:
            if isinstance(extent, int) and extent < 0:
                raise invalid(op, f"the extent of {name} is negative")
            if extents.setdefault(name, extent) != extent:
                other = f"{name} < {extents[name]}"
                raise invalid(op, f"this nest has a loop {other} already; take another name")
