"""An op has the regions and operands that its own syntax could give it."""

from __future__ import annotations

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute, Operation

from ..ctrl import LoopOp, RepeatOp
from ..kern import KernelOp
from ..lin.ops import LoopNestOp
from ..lin.routines import RoutineOp, buffer_for
from ..locations import invalid
from ..loop import PREDICATES
from ..sym.constants import ElementsAttr, of_each_layer
from ..sym.ops import ConstantOp

_REGIONS = {"ctrl.call": 0, "ctrl.if": 2, "ctrl.loop": 1, "ctrl.repeat": 1}


def verify_form(op: Operation) -> None:
    if reason := _fault_in_regions(op) or _fault_in_numbers(op) or _fault_in_layers(op):
        raise invalid(op, reason)


def _fault_in_regions(op: Operation) -> str | None:
    graphs = getattr(op, "graph_names", op.regions)  # those of an ONNX node
    count = _REGIONS.get(op.name, len(graphs))
    if len(op.regions) != count:
        return f"it must have {count} region(s)"
    if isinstance(op, RoutineOp):
        buffers = list(map(buffer_for, op.operands))
        if op.result_types != op.operand_types or list(op.body.arg_types) != buffers:
            return "each operand has a result of its type, and a buffer in the body"
    elif isinstance(op, LoopOp):
        if op.body.arg_types != op.result_types:
            return "the arguments of its body have the types of its results"
    elif isinstance(op, LoopNestOp | scf.IfOp) or op.name == "ctrl.if":
        if any(block.args for region in op.regions for block in region.blocks):
            return "its regions have no arguments"
    return None


def _fault_in_numbers(op: Operation) -> str | None:
    if isinstance(op, arith.CmpfOp | arith.CmpiOp):
        count = len(PREDICATES[op.name.removeprefix("arith.")])
        number = op.properties.get("predicate")
        if not isinstance(number, IntegerAttr) or number.value.data not in range(count):
            return f"'predicate' must be a number from 0 to {count - 1}"
    if isinstance(op, KernelOp):
        if any(number not in range(len(op.body.args)) for number in op.misaligned_buffers):
            return "'misaligned' lists the numbers of its buffers"
    if isinstance(op, memref.LoadOp) and len(op.operands) != 2:
        return "it takes one index"
    return None


def _fault_in_layers(op: Operation) -> str | None:
    if isinstance(op, RepeatOp):
        if any(isinstance(inner, RepeatOp) and inner is not op for inner in op.walk()):
            return "it cannot hold another ctrl.repeat"
    if isinstance(op, ConstantOp) and isinstance(op.value, ArrayAttr):
        repeat = op.parent_op()
        items = of_each_layer(op.value)
        if not isinstance(repeat, RepeatOp) or len(items) != repeat.count:
            return "a list has an item for each layer of the ctrl.repeat that it is in"
        if not all(map(_is_weight, items)):
            return "a list has only floats, and what is stored or computed"
    return None


def _is_weight(value: Attribute) -> bool:
    if isinstance(value, ElementsAttr):
        return value.data.dtype.is_float
    return isinstance(value, StringAttr | IntegerAttr)
