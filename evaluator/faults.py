"""Errors that a node is to blame for, in the user's names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ..dialects.locations import OpError, nodes_of
from ..dialects.module import port_names
from ..dialects.onnx.ops import NodeOp, NoneOp


def subject(node: NodeOp) -> str:
    names = nodes_of(node)
    return f"node '{names[0]}' ({node.op_type})" if names else node.op_type


def origin(value: SSAValue) -> str:
    """Where a value comes from. Empty for an input that is left out."""
    owner = value.owner
    if isinstance(owner, NodeOp):
        return subject(owner)
    if isinstance(owner, NoneOp):
        return ""
    if isinstance(owner, Operation):
        return "a constant"
    function = owner.parent_op()
    if not isinstance(function, FuncOp):
        return "an input of the subgraph"
    names = port_names(function, "inputs", len(owner.args))
    return f"input '{names[owner.args.index(value)]}'"


class NodeError(OpError):
    """`inputs` has the type of each of the node's inputs, and where that comes from."""

    def __init__(
        self, node: NodeOp, reason: str, values: Mapping[SSAValue, Any], advice: str = ""
    ) -> None:
        self.reason = reason
        self.inputs = [
            ("none" if values[x] is None else repr(values[x]), origin(x)) for x in node.operands
        ]
        types = ", ".join(type for type, _ in self.inputs) or "none"
        super().__init__(node, f"{subject(node)}: {reason}\n  inputs: {types}{advice}")


class NeedsValuesError(NodeError):
    """The structure of a node depends on the values of `sources`, which are inputs of the model."""

    def __init__(
        self, node: NodeOp, reason: str, values: Mapping[SSAValue, Any], sources: Sequence[str]
    ) -> None:
        names = ", ".join(f"'{name}'" for name in sources)
        advice = "make that an initializer, or run the .onnx file, which binds it at the first call"
        super().__init__(node, reason, values, f"\n  it depends on input {names}; {advice}")
        self.sources = sources
