"""Expands a standard op that has no definition through the function body in its schema."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import FunctionProto, TypeProto, helper
from xdsl.ir import Attribute, Block

from ..dialects.onnx.ops import STANDARD_OPS, NodeOp
from ..dialects.onnx.opsets import NEWEST_OPSET
from ..dialects.sym.types import TensorType
from ..errors import ModelError
from .importer import import_function


def has_schema_function(key: tuple[str, str]) -> bool:
    domain, op_type = key
    if domain or op_type not in STANDARD_OPS:
        return False
    schema: Any = STANDARD_OPS[op_type].SCHEMA
    return schema.has_function or schema.has_context_dependent_function


def expand_schema_function(node: NodeOp, types: Sequence[Attribute | None]) -> Block:
    """The body for a node with inputs of these types."""
    schema: Any = STANDARD_OPS[node.op_type].SCHEMA
    inputs = [f"x{n}" if type else "" for n, type in enumerate(types)]
    call = helper.make_node(schema.name, inputs, [f"y{n}" for n in range(len(node.results))])
    for name, value in node.attribute_values().items():
        kind = int(schema.attributes[name].type)
        if kind == onnx.AttributeProto.FLOAT:
            value = float(value)
        call.attribute.append(helper.make_attribute(name, value, attr_type=kind))  # type: ignore[arg-type]
    if schema.has_context_dependent_function:
        version = _newest(schema.context_dependent_function_opset_versions)
        protos = [_type_proto(type).SerializeToString() for type in types]
        try:
            data = schema.get_context_dependent_function_with_opset_version(
                version, call.SerializeToString(), protos
            )
        except (RuntimeError, ValueError, IndexError, onnx.shape_inference.InferenceError) as error:
            raise ModelError(str(error)) from None
    else:
        data = schema.get_function_with_opset_version(_newest(schema.function_opset_versions))
    function = FunctionProto.FromString(data)
    if not function.node:
        raise ModelError("these inputs and attributes are not valid for the op")
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.name)
    return import_function(function, call)


def _newest(versions: Sequence[int]) -> int:
    return max(version for version in versions if version <= NEWEST_OPSET)


def _type_proto(type: Attribute | None) -> TypeProto:
    if not isinstance(type, TensorType):
        return TypeProto()
    shape = [size if isinstance(size, int) else str(size) for size in type.shape]
    return helper.make_tensor_type_proto(type.dtype.onnx_code, shape)
