"""Which ops the evaluator can run. The fallback, `check` and the lowering all ask here."""

from __future__ import annotations

from ..builder.registry import DEFINITIONS, Key
from ..dialects.onnx.ops import NodeOp
from ..frontend.functions import has_schema_function

# The evaluator defines this op itself.
IF: Key = ("", "If")


def has_definition(key: Key) -> bool:
    return key in DEFINITIONS or key == IF


def is_defined(node: NodeOp) -> bool:
    """Whether an op has a definition, or else a body in its schema. That takes no subgraphs."""
    return has_definition(node.key) or (not node.regions and has_schema_function(node.key))
