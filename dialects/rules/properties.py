"""An op has the properties that its own syntax could give it. The generic form can give any."""

from __future__ import annotations

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation, OptionalDef, VerificationContext
from xdsl.utils.exceptions import VerifyException

from .. import host, kern, loop, simt
from ..lin.concat import ConcatOp
from ..lin.ops import AssertOp, LoopsAttr
from ..locations import invalid
from ..sym.ops import CheckOp
from ..sym.types import SizesAttr
from ..syntax import OpWithSyntax

# By op, the lists that have a fixed length.
_LENGTHS = {
    "sym.size": {"value": 1},
    "sym.check": {"sides": 2},
    "lin.index": {"nest": 1},
    "ctrl.draw": {"binds": 1},
    "ctrl.yield": {"proceed": 1},
    "ctrl.if": {"condition": 1},
    "ctrl.loop": {"count": 1},
    "lin.update": {"start": 1},
    "kern.update": {"span": 2},
    "kern.view": {"offset": 1},
}


def verify_properties(op: Operation) -> None:
    """It comes before all other rules, which read the properties."""
    if not isinstance(op, OpWithSyntax):
        return
    _verify_kinds(op)
    for name, length in _LENGTHS.get(op.name, {}).items():
        _verify_length(op, name, length)
    if isinstance(op, kern.ArenaOp):
        _verify_length(op, "sizes", len(op.results))
    elif isinstance(op, kern.KernelOp):
        _verify_placement(op)
    elif isinstance(op, kern.LaunchOp):
        _verify_number(op, "read_count", len(op.operands))
    elif isinstance(op, loop.LanewiseOp) and op.predicates():
        _verify_number(op, "predicate", len(op.predicates()) - 1)
    elif isinstance(op, ConcatOp):
        _verify_number(op, "along")
    elif isinstance(op, host.ConstantOp):
        _verify_number(op, "bytes")
    elif isinstance(op, AssertOp) and isinstance(op.message, IntegerAttr):
        _verify_number(op, "message")
    elif isinstance(op, CheckOp) and op.relation.data not in ("==", "<="):
        raise invalid(op, "'relation' must be == or <=")
    elif isinstance(op, simt.MmaOp) and op.matrix.data not in simt.MATRIX_TYPES:
        raise invalid(op, f"'matrix' must be one of {', '.join(simt.MATRIX_TYPES)}")


def _verify_kinds(op: IRDLOperation) -> None:
    for name, definition in op.get_irdl_definition().properties.items():
        if name in op.properties:
            try:
                definition.constr.verify(op.properties[name], VerificationContext())
            except VerifyException as error:
                raise invalid(op, f"property '{name}': {error}") from None
        elif not isinstance(definition, OptionalDef):
            raise invalid(op, f"property '{name}' is missing")


def _verify_placement(kernel: kern.KernelOp) -> None:
    if kernel.misaligned is not None and not kernel.on_device:
        raise invalid(kernel, "only a kernel on the GPU has misaligned buffers")
    if kernel.threads is not None or kernel.shared is not None:
        if kernel.tasks is None:
            raise invalid(kernel, "only a kernel with tasks has threads")
        _verify_number(kernel, "threads")
        _verify_number(kernel, "shared")


def _verify_length(op: Operation, name: str, length: int) -> None:
    items = op.properties[name]
    assert isinstance(items, SizesAttr | LoopsAttr | ArrayAttr)
    if len(items.data) != length:
        raise invalid(op, f"'{name}' must have {length} item(s), not {len(items.data)}")


def _verify_number(op: Operation, name: str, most: int | None = None) -> None:
    number = op.properties.get(name)
    if not isinstance(number, IntegerAttr) or number.value.data < 0:
        raise invalid(op, f"'{name}' must be a number that is not negative")
    if most is not None and number.value.data > most:
        raise invalid(op, f"'{name}' must be at most {most}, not {number.value.data}")
