"""Passes that plant faults. `$FAULT_NODE` names the node that they spoil."""

import os

from stepwell.dialects.kern import ArenaOp, LaunchOp, SlotOp
from stepwell.dialects.lin.ops import GenericOp, ReadOp, ReduceOp
from stepwell.dialects.locations import nodes_of
from stepwell.dialects.sym.types import SizesAttr
from xdsl.dialects import arith
from xdsl.passes import ModulePass

FAULT, NODE = os.environ["FAULT"], os.environ["FAULT_NODE"]


def spoil(module, when):
    """Turn the last addition of the node's generics into a subtraction."""
    for generic in [op for op in module.walk() if isinstance(op, GenericOp) and when(op)]:
        for add in [op for op in generic.body.ops if isinstance(op, arith.AddfOp)][-1:]:
            wrong = arith.SubfOp(*add.operands)
            generic.body.insert_op_before(wrong, add)
            add.result.replace_all_uses_with(wrong.result)


class Planted(ModulePass):
    name = "planted"
    after = {"node": "convert-onnx-to-linalg", "reuse": "plan-memory"}.get(FAULT, "fuse")

    def apply(self, ctx, module):
        ops = list(module.walk())
        if FAULT == "node":
            spoil(module, lambda op: NODE in nodes_of(op))
        elif FAULT == "fusion":
            spoil(module, lambda op: NODE in nodes_of(op) and len(nodes_of(op)) > 1)
        elif FAULT == "reuse":  # the node writes over its own input
            for launch in (op for op in ops if isinstance(op, LaunchOp) and NODE in nodes_of(op)):
                slots = [x.owner for x in launch.operands if isinstance(x.owner, SlotOp)]
                if len(slots) == 2 and any(isinstance(op, ArenaOp) for op in ops):
                    slots[1].operands = list(slots[0].operands)
        elif FAULT == "overrun":
            for read in (op for op in ops if isinstance(op, ReadOp)):
                if isinstance(read.parent_op(), ReduceOp):
                    read.properties["at"] = SizesAttr((*read.indices[:-1], read.indices[-1] + 1))
