"""Finds the nodes that cannot be compiled, whatever their shapes are."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import NodeProto, TensorProto, TypeProto

from ... import dtypes
from ...frontend.importer import REPLACED_OPS
from ...frontend.model_file import ModelFile
from ...frontend.ordering import domain_of, has_subgraphs, walk_nodes
from ...frontend.surgery import ordered_nodes
from ...ops import is_supported

FALLBACK_ADVICE = (
    "With --fallback, or fallback='onnxruntime', onnxruntime runs the nodes that are not supported."
)
# How deep into a model's functions this looks. The importer reports those that call themselves.
_MAX_DEPTH = 16


def unsupported_nodes(model: ModelFile) -> list[tuple[NodeProto, str]]:
    """The main graph's nodes that are such a node or have one inside, with the reason."""
    types = model.inferred_types
    unsupported: list[tuple[NodeProto, str]] = []
    for node in ordered_nodes(model):
        if reason := next(_reasons(model, node, types, 0), None):
            unsupported.append((node, reason))
    return unsupported


def _reasons(
    model: ModelFile, outer: NodeProto, types: dict[str, TypeProto], depth: int
) -> Iterator[str]:
    for node in walk_nodes([outer]):
        key = domain_of(node), node.op_type
        if function := model.function_called_by(node):
            if depth < _MAX_DEPTH:
                for inner in function.node:
                    yield from _reasons(model, inner, {}, depth + 1)
        elif key not in REPLACED_OPS and not is_supported(key, has_subgraphs(node)):
            yield f"the op {'.'.join(filter(None, key))} is not supported"
        for value in (*node.input, *node.output):
            if value in types and (kind := _unsupported_kind(types[value])):
                yield f"'{value}' has {kind}, which are not supported"


def _unsupported_kind(type: TypeProto) -> str | None:
    match type.WhichOneof("value"):
        case "tensor_type":
            code = type.tensor_type.elem_type
            is_declared = code != TensorProto.UNDEFINED and code in TensorProto.DataType.values()
            if is_declared and code not in dtypes.BY_ONNX_CODE:
                return f"{TensorProto.DataType.Name(code).lower()} elements"
        case "sequence_type":
            return _unsupported_kind(type.sequence_type.elem_type)
        case "optional_type":
            return _unsupported_kind(type.optional_type.elem_type)
        case "map_type":
            return "maps"
    return None
