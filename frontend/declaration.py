"""Reads what a model's file says beside its graph."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import GraphProto, ModelProto

from ..runtime.declaration import Axis, Declaration
from .ordering import captured, names_used
from .signature import innermost_tensor


def declaration_of(proto: ModelProto, shared_axes: Sequence[Sequence[Axis]] = ()) -> Declaration:
    graph = proto.graph
    metadata = {
        "producer_name": _text(proto.producer_name),
        "graph_name": _text(graph.name),
        "domain": _text(proto.domain),
        "description": _text(proto.doc_string),
        "graph_description": _text(graph.doc_string),
        "version": proto.model_version,
        "custom_metadata_map": {_text(p.key): _text(p.value) for p in proto.metadata_props},
    }
    size_names = {
        _text(value.name): [
            _text(d.dim_param) or None for d in innermost_tensor(value.type).shape.dim
        ]
        for value in (*graph.output, *graph.input)
    }
    sharing = {name for axes in shared_axes for name, _ in axes}
    expects_conflicts = bool(sharing) and not sharing.isdisjoint(_read_by_one_branch(graph))
    return Declaration(metadata, size_names, shared_axes, expects_conflicts)


def _read_by_one_branch(graph: GraphProto) -> set[str]:
    """The values that some runs do not read, such as the cache of a merged decoder."""
    always = set[str]()
    sometimes = set[str]()
    for node in graph.node:
        if node.op_type == "If":
            branches = [set(captured(attribute.g)) for attribute in node.attribute]
            sometimes.update(*branches)
            always.update(node.input, sometimes.intersection(*branches))
        else:
            always.update(names_used(node))
    return sometimes - always


def _text(field: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="replace")
