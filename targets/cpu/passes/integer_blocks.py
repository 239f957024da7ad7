"""Multiplies in integers where a MatMulNBits allows it, by `accuracy_level=4`.

Needs the types of `infer-shapes`, and a processor with an instruction for products of bytes.

    %y = onnx.custom "com.microsoft" "MatMulNBits"(%x, %w, %s) {accuracy_level = 4, ...}

    %y = onnx.custom "stepwell" "IntegerBlocksMatMul"(%x, %w, %s) {...}
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block

from ....analysis.declined import Declined
from ....dialects.levels import Level
from ....dialects.onnx.editing import add_node, optional_input, replace_node
from ....dialects.onnx.ops import NodeOp
from ....dialects.sym.types import TensorType, tensor_type
from ....dtypes import u8
from ....passes.base import FunctionPass
from ....passes.remarks import remark
from ....processors import Cpu
from ..dots import code_types

_INTEGER_LEVEL = 4
_ZEROS, _GROUPS, _BIAS = 3, 4, 5
# The integers of a longer block could overflow, and more blocks would be too long a plain sum.
MAX_BLOCK = 1 << 15
MAX_BLOCKS = 1024


@dataclass(frozen=True)
class IntegerBlocks(FunctionPass):
    """Round the input of a MatMulNBits to 8 bits, where its accuracy level allows that."""

    name = "integer-blocks"
    level = Level.ONNX
    optional = True
    runs_on = Cpu

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        for node in [op for op in block.walk() if isinstance(op, NodeOp) and _allows_it(op)]:
            if declined := _why_in_floats(node, cpu):
                remark(node, "not computed in integers", declined)
                continue
            given = {"bits": 4, **node.attribute_values()}
            attributes = {name: given[name] for name in ("K", "N", "block_size", "bits")}
            optional = (optional_input(node, position) for position in (_ZEROS, _BIAS))
            inputs = *node.operands[:_ZEROS], *optional
            replace_node(node, add_node(node, "IntegerBlocksMatMul", *inputs, **attributes))


def _allows_it(node: NodeOp) -> bool:
    """A node that has its type has passed the checks of its definition."""
    if node.key != ("com.microsoft", "MatMulNBits"):
        return False
    has_type = isinstance(node.results[0].type, TensorType)
    return has_type and node.attribute_values().get("accuracy_level") == _INTEGER_LEVEL


def _why_in_floats(node: NodeOp, cpu: Cpu) -> Declined | None:
    attributes = node.attribute_values()
    bits = attributes.get("bits", 4)
    block = attributes["block_size"]
    zeros = optional_input(node, _ZEROS)
    if optional_input(node, _GROUPS):
        return Declined("g_idx scatters its blocks")
    if zeros and tensor_type(zeros).dtype is not u8:
        return Declined("its zero points are floats")
    if block * bits % 32:
        return Declined("its blocks are no multiple of four bytes")
    if block > MAX_BLOCK or not 1 < attributes["K"] / block <= MAX_BLOCKS:
        return Declined(f"it needs 2 to {MAX_BLOCKS} blocks of at most {MAX_BLOCK} weights")
    if code_types(2**bits - 1, cpu) is None:
        return Declined(f"the processor has no instruction for bytes times codes of {bits} bits")
    return None
