"""Folds the division of a QuantizeLinear into the scales of what it quantizes, on a CPU.

Needs the groups of `integer-products`. It goes back through sums, Relu and Clip, and only if every
path ends at a DequantizeLinear or at weights. As in any fused requantization, a value that lies
halfway between two codes may then round the other way.

    %x = onnx.DequantizeLinear(%sums, %unit)       %x = onnx.DequantizeLinear(%sums, %unit / %s)
    %y = onnx.Add(%x, %bias)                 ->    %y = onnx.Add(%x, %bias / %s)
    %q = onnx.QuantizeLinear(%y, %s, %z)           %q = onnx.QuantizeLinear(%y, 1, %z)

Where the later term of a sum is quantized only to be dequantized, it is rounded as a float. Codes
that are dequantized only to be quantized in the same way stay as they are.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeGuard

from xdsl.ir import Block, SSAValue

from ....dialects.levels import Level
from ....dialects.onnx.editing import (
    add_constant,
    add_node,
    known_numbers,
    optional_input,
    remove_unused_nodes,
    replace_node,
)
from ....dialects.onnx.ops import NodeOp
from ....dialects.sym.ops import ConstantOp
from ....dialects.sym.types import TensorType, tensor_type
from ....dtypes import f32, i8, u8
from ....passes.base import FunctionPass
from ....processors import Cpu

# Scales outside of this range are left alone, since a quotient by them might overflow.
LEAST_SCALE, GREATEST_SCALE = 1e-12, 1e12
MAX_DEPTH = 8
# Dividing all inputs of one of these by a positive number divides its result.
_HOMOGENEOUS = ("Add", "Sub", "Relu", "Clip")


@dataclass(frozen=True)
class FoldScales(FunctionPass):
    """Fold the scale of each requantization into those before it."""

    name = "fold-scales"
    level = Level.ONNX
    optional = True
    runs_on = Cpu

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        nodes = [op for op in block.walk() if _is_plain_quantization(op)]
        if not nodes:
            return
        for node in nodes:
            x, scale = node.operands[0], (known_numbers(node.operands[1]) or [1])[0]
            is_float = isinstance(x.type, TensorType) and x.type.dtype is f32
            if is_float and (source := _node(x, "DequantizeLinear")) and _are_inverse(node, source):
                replace_node(node, source.operands[0])
            elif is_float and scale != 1 and _is_worth_folding(x) and _can_divide(x, node):
                one = add_constant(node, [1.0], [], f32)
                node.operands = [_divided(x, scale, node), one, *node.operands[2:]]
        remove_unused_nodes(block, ["DequantizeLinear", "QuantizeLinear"])


def _node(value: SSAValue, *op_types: str) -> NodeOp | None:
    op = value.owner
    is_standard = isinstance(op, NodeOp) and op.name == f"onnx.{op.op_type}"
    return op if isinstance(op, NodeOp) and is_standard and op.op_type in op_types else None


def _is_plain_quantization(op: object) -> TypeGuard[NodeOp]:
    """To 8 bits, with one float32 scale and one zero point, which are known."""
    if not isinstance(op, NodeOp) or op.name != "onnx.QuantizeLinear":
        return False
    if not all(isinstance(value.type, TensorType) for value in (op.operands[1], *op.results)):
        return False
    scale, y = tensor_type(op.operands[1]), tensor_type(op.results[0])
    numbers = known_numbers(op.operands[1]) if not scale.shape else None
    is_plain = scale.dtype is f32 and y.dtype in (i8, u8)
    if not numbers or not is_plain or op.attribute_values().get("precision"):
        return False
    zero = optional_input(op, 2)
    has_one_zero = zero is None or len(known_numbers(zero) or ()) == 1
    return has_one_zero and LEAST_SCALE < numbers[0] < GREATEST_SCALE


def _is_worth_folding(x: SSAValue) -> bool:
    """Weights are quantized only once, and a change of scale alone stays exact."""
    if node := _node(x, "DequantizeLinear"):
        return _node(node.operands[0], "ConvInteger", "MatMulInteger") is not None
    return not _is_weight(x)


def _is_weight(value: SSAValue, depth: int = 0) -> bool:
    node = _node(value, "Reshape", "DequantizeLinear", "QuantizeLinear")
    if node and depth < MAX_DEPTH:
        return all(_is_weight(operand, depth + 1) for operand in _inputs(node))
    return isinstance(value.owner, ConstantOp)


def _inputs(node: NodeOp) -> list[SSAValue]:
    return [value for n in range(len(node.operands)) if (value := optional_input(node, n))]


def _can_divide(value: SSAValue, user: NodeOp, depth: int = 0) -> bool:
    """Whether that would take no more work for each element."""
    if _is_weight(value):
        return True
    node = _node(value, "DequantizeLinear", *_HOMOGENEOUS)
    if not node or node.parent is not user.parent or depth == MAX_DEPTH:
        return False
    if node.op_type == "DequantizeLinear":
        is_sum = _node(node.operands[0], "ConvInteger", "MatMulInteger")
        plain = not any(map(node.attribute_values().get, ["output_dtype", "block_size"]))
        return plain and (value.has_one_use() or not is_sum)
    return value.has_one_use() and all(_can_divide(x, user, depth + 1) for x in _inputs(node))


def _divided(value: SSAValue, scale: float, user: NodeOp, is_last_term: bool = False) -> SSAValue:
    def quotient(dividend: SSAValue, before: NodeOp) -> SSAValue:
        return add_node(before, "Div", dividend, add_constant(before, [scale], [], f32))

    node = value.owner
    if _is_weight(value) or not isinstance(node, NodeOp):
        return quotient(value, user)
    if node.op_type in _HOMOGENEOUS:
        last = _last_term(node)
        for position in range(len(node.operands)):
            if x := optional_input(node, position):
                node.operands[position] = _divided(x, scale, node, x is last)
        return value
    codes, unit, zero = node.operands[0], quotient(node.operands[1], node), optional_input(node, 2)
    if is_last_term and (source := _round_trip(node)):
        return add_node(node, "Mul", add_node(source, "QuantizedSteps", *source.operands), unit)
    return add_node(node, "DequantizeLinear", codes, unit, zero, **node.attribute_values())


def _last_term(node: NodeOp) -> SSAValue | None:
    """The input that was computed last before it was quantized. The sum will be fused with that."""
    last, origin = None, None
    for term in _inputs(node):
        dequantized = _node(term, "DequantizeLinear")
        if source := dequantized and _node(dequantized.operands[0], "QuantizeLinear"):
            op = source.operands[0].owner
            if isinstance(op, NodeOp) and op.parent is node.parent:
                if origin is None or origin.is_before_in_block(op):
                    last, origin = term, op
    return last


def _round_trip(node: NodeOp) -> NodeOp | None:
    """The QuantizeLinear whose codes only this DequantizeLinear reads."""
    source = node.operands[0].owner
    if not _is_plain_quantization(source) or not optional_input(source, 2):
        return None
    is_private = source.results[0].has_one_use() and node.results[0].has_one_use()
    return source if is_private and _grid(node)[1:] == _grid(source)[1:] else None


def _are_inverse(quantize: NodeOp, dequantize: NodeOp) -> bool:
    same_codes = dequantize.operands[0].type == quantize.results[0].type
    return same_codes and _grid(quantize) == _grid(dequantize)


def _grid(node: NodeOp) -> tuple[object, ...]:
    """The scale, its type and the zero point, as far as they are known."""
    scale, zero = node.operands[1], optional_input(node, 2)
    return known_numbers(scale), scale.type, known_numbers(zero) if zero else (0,)
