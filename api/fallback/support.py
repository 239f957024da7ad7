"""Finds the nodes that cannot be compiled, whatever their shapes are."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import NodeProto, TensorProto, TypeProto

from ... import dtypes
from ...frontend.functions import op_has_function
from ...frontend.model_file import ModelFile
from ...frontend.ordering import walk_nodes
from ...frontend.surgery import ordered_nodes
from ...ops import DEFINITIONS

FALLBACK_ADVICE = (
    "With --fallback, or fallback='onnxruntime', onnxruntime runs the nodes that are not supported."
)
# The importer and the interpreter of graphs handle these themselves.
_BUILT_IN = {"Constant", "If", "Upsample"}


def unsupported_nodes(model: ModelFile) -> list[tuple[NodeProto, str]]:
    """The main graph's nodes that are such a node or have one inside, with the reason."""
    types = model.inferred_types
    found = ((node, next(_reasons(model, node, types, 0), None)) for node in ordered_nodes(model))
    return [(node, reason) for node, reason in found if reason]


def _reasons(
    model: ModelFile, outer: NodeProto, types: dict[str, TypeProto], depth: int
) -> Iterator[str]:
    for node in walk_nodes([outer]):
        domain = "" if node.domain == "ai.onnx" else node.domain
        name = ".".join(filter(None, [domain, node.op_type]))
        if function := model.function_called_by(node):
            for inner in function.node if depth < 16 else ():
                yield from _reasons(model, inner, {}, depth + 1)
        elif (domain, node.op_type) not in DEFINITIONS and (
            domain or not (node.op_type in _BUILT_IN or op_has_function(node.op_type))
        ):
            yield f"the op {name} is not supported"
        for value in (*node.input, *node.output):
            if value in types and (kind := _unsupported_kind(types[value])):
                yield f"'{value}' has {kind}, which are not supported"


def _unsupported_kind(type: TypeProto) -> str | None:
    match type.WhichOneof("value"):
        case "tensor_type":
            code = type.tensor_type.elem_type
            is_known = (
                not code or code in dtypes.BY_ONNX_CODE or code not in TensorProto.DataType.values()
            )
            return None if is_known else f"{TensorProto.DataType.Name(code).lower()} elements"
        case "sequence_type":
            return _unsupported_kind(type.sequence_type.elem_type)
        case "optional_type":
            return _unsupported_kind(type.optional_type.elem_type)
        case "map_type":
            return "maps"
    return None
