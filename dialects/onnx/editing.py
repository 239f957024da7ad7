"""What passes need to rewrite a graph of ONNX nodes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from xdsl.dialects.builtin import NoneType, StringAttr
from xdsl.ir import Block, SSAValue

from ...dtypes import DType
from ..module import strings
from ..rewriting import erase, insert_before, remove_dead_ops, retype
from ..sym.constants import Elements, ElementsAttr
from ..sym.ops import ConstantOp
from ..sym.types import TensorType
from .attributes import to_attribute
from .ops import STANDARD_OPS, UNKNOWN, CustomOp, NodeOp, NoneOp


def known_numbers(value: SSAValue) -> tuple[Any, ...] | None:
    """The elements of a constant that is small enough to be in the IR."""
    op = value.owner
    if isinstance(op, ConstantOp) and isinstance(op.value, ElementsAttr):
        return op.value.data.values
    return None


def optional_input(node: NodeOp, position: int) -> SSAValue | None:
    given = node.operands[position : position + 1]
    return given[0] if given and not isinstance(given[0].type, NoneType) else None


def add_node(before: NodeOp, op_type: str, *inputs: SSAValue | None, **attributes: Any) -> SSAValue:
    """A standard node, or one of Stepwell's own domain. Its type is left to be inferred."""
    given = list(inputs)
    while given[-1] is None:
        given.pop()

    def none() -> SSAValue:
        return insert_before(before, NoneOp.create(result_types=[NoneType()])).results[0]

    op = STANDARD_OPS.get(op_type, CustomOp).create(
        operands=[value or none() for value in given],
        result_types=[UNKNOWN],
        attributes={name: to_attribute(value) for name, value in attributes.items()},
        location=before.location,
    )
    op.attributes |= before.discardable_attributes
    if isinstance(op, CustomOp):
        names = {"domain": StringAttr("stepwell"), "type": StringAttr(op_type)}
        op.properties.update(names, subgraphs=strings([]))
    return insert_before(before, op).results[0]


def add_constant(
    before: NodeOp, values: Sequence[float], shape: Sequence[int], dtype: DType
) -> SSAValue:
    op = ConstantOp.of(ElementsAttr(Elements(tuple(values), dtype)), TensorType.of(shape, dtype))
    return insert_before(before, op).results[0]


def replace_node(node: NodeOp, result: SSAValue) -> None:
    [old] = node.results
    result.name_hint = old.name_hint
    old.replace_all_uses_with(retype(result, old.type))
    erase(node)


def remove_unused_nodes(block: Block, op_types: Collection[str]) -> None:
    """Only of these types, since the type of another node may bind a symbol."""
    for op in reversed(list(block.walk())):
        if isinstance(op, NodeOp) and op.op_type in op_types and op.results[0].first_use is None:
            erase(op)
    remove_dead_ops(block)
