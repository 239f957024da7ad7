"""Runs a node's definition, and words its errors in the user's names."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from xdsl.dialects.builtin import NoneType
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from ..dialects.locations import OpError, nodes_of
from ..dialects.onnx.attributes import TensorAttr
from ..dialects.onnx.ops import NodeOp
from ..dialects.sym.types import TensorType
from ..dialects.syntax import format_list
from ..errors import ModelError
from .builder import Builder
from .registry import DEFINITIONS
from .tensor import Tensor

_signature = cache(inspect.signature)


def subject(node: NodeOp) -> str:
    names = nodes_of(node)
    return f"node '{names[0]}' ({node.op_type})" if names else node.op_type


def describe_inputs(node: NodeOp) -> str:
    return ", ".join(map(_describe, node.operand_types)) or "none"


def _describe(type: Attribute) -> str:
    if isinstance(type, TensorType):
        return f"{type.dtype.numpy_name}{format_list(type.shape)}"
    return "none" if isinstance(type, NoneType) else "unknown"


@contextmanager
def blaming(node: NodeOp) -> Iterator[None]:
    """Add the node, its op and its input shapes to the errors raised inside."""
    try:
        yield
    except OpError:
        raise
    except (ModelError, VerifyException) as error:
        raise OpError(
            node, f"{subject(node)}: {error}\n  inputs: {describe_inputs(node)}"
        ) from None


def define(node: NodeOp) -> tuple[Builder, list[Tensor]]:
    """Run the definition of a node whose operands have known types."""
    node.verify_()
    definition = DEFINITIONS[node.key]
    builder = Builder(subject(node), len(node.results))
    inputs = [None if isinstance(x.type, NoneType) else builder.wrap(x) for x in node.operands]
    attributes: dict[str, Any] = {
        name: builder.from_attribute(value.value, value.type)
        if isinstance(value, TensorAttr)
        else value
        for name, value in node.attribute_values().items()
    }
    try:
        _signature(definition).bind(builder, *inputs, **attributes)
    except TypeError as error:
        raise ModelError(f"the op's definition does not fit this node: {error}") from None
    outputs = definition(builder, *inputs, **attributes)
    outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    outputs = outputs[: len(node.results)]
    if len(outputs) < len(node.results) or not all(isinstance(y, Tensor) for y in outputs):
        raise ModelError(f"the op's definition must return {len(node.results)} tensor(s)")
    return builder, outputs


def is_defined(node: NodeOp) -> bool:
    return node.key in DEFINITIONS
