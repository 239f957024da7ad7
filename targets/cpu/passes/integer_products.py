"""Makes products of dequantized tensors use the integers themselves, on a CPU.

Needs the types of `infer-shapes`. A Conv, MatMul or Gemm of two 8-bit tensors sums in int32, and is
scaled afterwards. MaxPool and Concat move ahead of a DequantizeLinear, so they work on 8 bits. A
MatMul by weights that are quantized in blocks unpacks them as it goes. Whatever does not match,
such as a scale that varies along the sum, stays in float.

    %x = onnx.DequantizeLinear(%a, %s, %z)        %sums = onnx.MatMulInteger(%a, %b, %z)
    %w = onnx.DequantizeLinear(%b, %t)      ->    %unit = onnx.Mul(%s, %t)
    %y = onnx.MatMul(%x, %w)                      %y = onnx.DequantizeLinear(%sums, %unit)
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import NoneType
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
from ....dialects.rewriting import retype
from ....dialects.sym.ops import ConstantOp
from ....dialects.sym.size import Size, product
from ....dialects.sym.types import TensorType, tensor_type
from ....dtypes import f32, i64
from ....passes.base import FunctionPass
from ....processors import Cpu

# So many products of two differences of 8-bit numbers always fit in an int32.
MAX_DEPTH = 2**31 // 255**2


@dataclass(frozen=True)
class IntegerProducts(FunctionPass):
    """Compute products of dequantized 8-bit tensors in integers."""

    name = "integer-products"
    level = Level.ONNX
    optional = True
    runs_on = Cpu

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        nodes = [op for op in block.walk() if isinstance(op, NodeOp)]
        if not any(node.op_type == "DequantizeLinear" for node in nodes):
            return
        for node in nodes:
            if (rule := _RULES.get(node.op_type)) and len(node.results) == 1:
                types = (*node.operand_types, *node.result_types)
                if all(isinstance(type, TensorType | NoneType) for type in types):
                    if result := rule(node):
                        replace_node(node, result)
        remove_unused_nodes(block, ["DequantizeLinear"])


@dataclass(frozen=True)
class _Quantized:
    """What a DequantizeLinear reads. `axis` is None if there is one scale."""

    codes: SSAValue
    scale: SSAValue
    zero: SSAValue | None
    axis: int | None
    block_size: int

    @classmethod
    def behind(cls, value: SSAValue) -> _Quantized | None:
        node = value.owner
        if not isinstance(node, NodeOp) or node.op_type != "DequantizeLinear":
            return None
        codes, scale, zero = node.operands[0], node.operands[1], optional_input(node, 2)
        if not all(isinstance(v.type, TensorType) for v in (codes, scale, zero or scale)):
            return None
        type, scales, given = tensor_type(codes), tensor_type(scale), node.attribute_values()
        if not type.dtype.is_integer or type.dtype.bits > 8 or not type.shape:
            return None
        if scales.dtype is not tensor_type(value).dtype:
            return None
        if scales.count == 1 and (zero is None or tensor_type(zero).count == 1):
            return cls(codes, scale, zero, None, 0)
        axis = given.get("axis", 1) % len(type.shape)
        return cls(codes, scale, zero, axis, given.get("block_size", 0))

    @property
    def shape(self) -> tuple[Size, ...]:
        return tensor_type(self.codes).shape

    def is_factor(self, axis: int | None = None) -> bool:
        """Whether it has 8 bits, and float32 scales that vary along that axis at most."""
        scales = tensor_type(self.scale)
        is_plain = scales.dtype is f32 and len(scales.shape) <= 1 and not self.block_size
        return is_plain and tensor_type(self.codes).dtype.bits == 8 and self.axis in (None, axis)

    def constants(self) -> tuple[Any, ...] | None:
        """The type, the scale and the zero point, if there is one of each and they are known."""
        found: list[Any] = [tensor_type(self.codes).dtype]
        for value in filter(None, (self.scale, self.zero)):
            if self.axis is not None or not (numbers := known_numbers(value)):
                return None
            found.append(numbers[0])
        return (*found, 0)[:3]


def _fits(depth: Size) -> bool:
    return isinstance(depth, int) and depth <= MAX_DEPTH


def _scaled(node: NodeOp, sums: SSAValue, x: _Quantized, w: _Quantized, axis: int) -> SSAValue:
    return add_node(
        node, "DequantizeLinear", sums, add_node(node, "Mul", x.scale, w.scale), axis=axis
    )


def _conv(node: NodeOp) -> SSAValue | None:
    """A depthwise convolution is faster in float."""
    x, w = map(_Quantized.behind, node.operands[:2])
    attributes = node.attribute_values()
    if not (x and w and x.is_factor() and w.is_factor(0) and _fits(product(w.shape[1:]))):
        return None
    if w.shape[1] == 1 and attributes.get("group", 1) > 1:
        return None
    sums = add_node(node, "ConvInteger", x.codes, w.codes, x.zero, w.zero, **attributes)
    y = _scaled(node, sums, x, w, 1)
    if (bias := optional_input(node, 2)) is None:
        return y
    shape = (-1, *[1] * (len(w.shape) - 2))
    column = add_node(node, "Reshape", bias, add_constant(node, shape, [len(shape)], i64))
    return add_node(node, "Add", y, column)


def _matrix_product(node: NodeOp) -> SSAValue | None:
    x, w = map(_Quantized.behind, node.operands[:2])
    given = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0} | node.attribute_values()
    if not w or len(w.shape) < 2 or (given["alpha"], given["beta"], given["transA"]) != (1, 1, 0):
        return None
    summed, columns = (1, 0) if given["transB"] else (len(w.shape) - 2, len(w.shape) - 1)
    if w.block_size and w.axis == summed == 0 and len(w.shape) == 2:
        if not isinstance(w.codes.owner, ConstantOp):
            return None
        inputs = node.operands[0], w.codes, w.scale, w.zero
        y = add_node(node, "BlockwiseMatMul", *inputs, block_size=w.block_size)
    elif x and x.is_factor() and w.is_factor(columns) and _fits(w.shape[summed]):
        codes = add_node(node, "Transpose", w.codes) if given["transB"] else w.codes
        y = _scaled(node, add_node(node, "MatMulInteger", x.codes, codes, x.zero, w.zero), x, w, -1)
    else:
        return None
    return add_node(node, "Add", y, bias) if (bias := optional_input(node, 2)) else y


def _selection(node: NodeOp) -> SSAValue | None:
    """For an op that only picks among its inputs' elements, by their order if at all."""
    found = [_Quantized.behind(operand) for operand in node.operands]
    inputs = [x for x in found if x and x.is_factor() and x.constants()]
    constants = {known for x in inputs if (known := x.constants())}
    if len(inputs) < len(found) or len(constants) != 1:
        return None
    if not all(scale > 0 for _, scale, _ in constants):
        return None
    codes = add_node(node, node.op_type, *(x.codes for x in inputs), **node.attribute_values())
    type = TensorType.of(tensor_type(node.results[0]).shape, tensor_type(inputs[0].codes).dtype)
    return add_node(node, "DequantizeLinear", retype(codes, type), inputs[0].scale, inputs[0].zero)


_RULES: dict[str, Callable[[NodeOp], SSAValue | None]] = {
    "Conv": _conv,
    "MatMul": _matrix_product,
    "Gemm": _matrix_product,
    "MaxPool": _selection,
    "Concat": _selection,
}
