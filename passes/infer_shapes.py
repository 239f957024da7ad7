"""Gives every ONNX node its result types, and folds the small tensors whose elements are known.

Needs the `onnx` dialect with typed arguments. Leaves types unknown only after ops that have no
definition. The run-time checks of a folded node stay behind as `sym.check`.

    %s = onnx.Shape(%x)                 %s = sym.constant i64 [n, 6] : !sym.tensor<[2], i64>
    %y = onnx.Reshape(%z, %s)     ->    %y = onnx.Reshape(%z, %s) : !sym.tensor<[n, 6], f32>
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block

from ..dialects.onnx.ops import UNKNOWN, NodeOp
from ..dialects.rewriting import erase, insert_before, remove_dead_ops, retype
from ..dialects.sym.constants import Elements, ElementsAttr
from ..dialects.sym.ops import ConstantOp
from ..ops.nodes import blaming, define, is_defined
from ..target import Target
from .base import FunctionPass


@dataclass(frozen=True)
class InferShapes(FunctionPass):
    """Infer symbolic shapes, and fold small tensors such as Shape-Gather-Concat chains."""

    name = "infer-shapes"

    def rewrite(self, block: Block, target: Target) -> None:
        for op in list(block.ops):
            if isinstance(op, NodeOp) and is_defined(op) and UNKNOWN not in op.operand_types:
                with blaming(op):
                    _infer(op)
        remove_dead_ops(block)


def _infer(node: NodeOp) -> None:
    builder, tensors = define(node)
    if any(tensor.known is None for tensor in tensors):
        for result, tensor in zip(node.results, tensors, strict=True):
            retype(result, tensor.type)
        return
    for check in builder.checks:
        insert_before(node, check)
    for result, tensor in zip(node.results, tensors, strict=True):
        value = ElementsAttr(Elements(tensor.known or (), tensor.dtype))
        constant = insert_before(node, ConstantOp.of(value, tensor.type))
        result.replace_all_uses_with(constant.results[0])
    erase(node)
