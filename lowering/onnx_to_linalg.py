"""Replaces each ONNX node with the generics that its definition builds.

Needs the result types from `infer-shapes`. Leaves `lin` and `sym` ops, located at their nodes.

    %y = onnx.Neg(%x) : !sym.tensor<[n], f32>

    %y = lin.generic [i0 < n] : !sym.tensor<[n], f32> {
      %0 = lin.read %x[i0] : f32
      %1 = arith.negf %0 : f32
      lin.yield %1
    }
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from xdsl.ir import Block

from ..dialects.locations import OpError, nodes_of
from ..dialects.onnx.ops import NodeOp
from ..dialects.rewriting import erase, insert_before, remove_dead_ops
from ..dialects.sym.ops import ConstantOp, mentioned_symbols
from ..errors import ModelError
from ..ops.builder import Builder
from ..ops.nodes import blaming, define, describe_inputs, is_defined
from ..passes.base import FunctionPass
from ..target import Target


@dataclass(frozen=True)
class ConvertOnnxToLinalg(FunctionPass):
    """Replace each ONNX node with the generics of its definition."""

    name = "convert-onnx-to-linalg"

    def rewrite(self, block: Block, target: Target) -> None:
        _refuse_unsupported([op for op in block.walk() if isinstance(op, NodeOp)])
        for op in list(block.ops):
            if isinstance(op, NodeOp):
                with blaming(op):
                    _convert(op)
        remove_dead_ops(block)
        for op in list(block.ops):
            if isinstance(op, ConstantOp) and mentioned_symbols(op):
                _convert_sizes(op)


def _convert(node: NodeOp) -> None:
    builder, tensors = define(node)
    if tuple(tensor.type for tensor in tensors) != node.result_types:
        raise ModelError("its result types are not the inferred ones; run infer-shapes first")
    values = [tensor.value for tensor in tensors]
    for op in builder.built:
        if not isinstance(op, ConstantOp):
            op.location = node.location
    for op in (*builder.checks, *builder.built):
        insert_before(node, op)
    for result, value in zip(node.results, values, strict=True):
        result.replace_all_uses_with(value)
    erase(node)


def _convert_sizes(constant: ConstantOp) -> None:
    """A tensor of sizes that is still used, as an output for one, is computed at run time."""
    builder = Builder()
    constant.result.replace_all_uses_with(builder.wrap(constant.result).value)
    for op in builder.built:
        insert_before(constant, op)
    erase(constant)


def _refuse_unsupported(nodes: list[NodeOp]) -> None:
    by_type: dict[str, list[NodeOp]] = defaultdict(list)
    for node in nodes:
        if not is_defined(node):
            by_type[node.op_type].append(node)
    lines = []
    for op_type, (first, *others) in by_type.items():
        name = "".join(f" node '{name}'" for name in nodes_of(first))
        more = f", and {len(others)} more" if others else ""
        lines.append(f"\n  {op_type}:{name} with inputs {describe_inputs(first)}{more}")
    if lines:
        raise OpError(next(iter(by_type.values()))[0], "unsupported ops:" + "".join(lines))
