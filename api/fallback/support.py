"""Finds the nodes that cannot be compiled, by asking the importer and the ops' definitions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from onnx import NodeProto, TensorProto
from xdsl.ir import SSAValue

from ... import dtypes
from ...builder.builder import Builder
from ...builder.registry import USERS_DEFINITIONS
from ...builder.strings import Strings
from ...builder.tensor import Tensor
from ...dialects.onnx.ops import NodeOp
from ...driver.garbage import paused_garbage_collection
from ...errors import ModelError
from ...evaluator.faults import NeedsValuesError, NodeError
from ...evaluator.paths import UNKNOWN
from ...evaluator.ports import Arguments
from ...frontend.bindings import Bindings
from ...frontend.importer import Survey, survey_model
from ...frontend.model_file import ModelFile
from ...frontend.ordering import names_used, node_name
from ...frontend.signature import map_in, require_input_type
from ...frontend.surgery import ordered_nodes
from ...ops import Graph, is_defined
from ..settings import Settings

FALLBACK_ADVICE = (
    "With --fallback, or fallback='onnxruntime', onnxruntime runs the nodes that are not supported."
)


@dataclass(frozen=True)
class Refusal:
    """A node of the main graph. The reason may lie in a node inside it, whose `error` it has."""

    node: NodeProto
    reason: str
    error: NodeError | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"node '{node_name(self.node)}' ({self.node.op_type}): {self.reason}"


def refusals(model: ModelFile, settings: Settings) -> list[Refusal]:
    """In the nodes' order. As in a compile, a fault that comes only from axes' names is none."""
    with paused_garbage_collection():
        found = _refusals(model, settings, Bindings())
        if any(refusal.error for refusal in found):
            return min(found, _refusals(model, settings, Bindings(general=True)), key=len)
    return found


def _refusals(model: ModelFile, settings: Settings, bindings: Bindings) -> list[Refusal]:
    bindings = bindings.also_replacing(settings.carry.values())
    survey = survey_model(model, settings.dims or {}, settings.shapes or {}, bindings)
    nodes = ordered_nodes(model)
    first: dict[tuple[str, ...], Refusal] = {}
    for refusal in (
        *(Refusal(node, reason) for node, reason in survey.faults),
        *_without_definitions(survey),
        *_reading_other_types(model, nodes),
        *_refused_by_definitions(model, survey),
    ):
        first.setdefault(tuple(refusal.node.output), refusal)
    return [first[key] for node in nodes if (key := tuple(node.output)) in first]


def _without_definitions(survey: Survey) -> Iterator[Refusal]:
    for outer, node in survey.nodes.items():
        for op in outer.walk():
            if isinstance(op, NodeOp) and not is_defined(op):
                yield Refusal(node, f"the op {op.op_type} is not supported")


def _reading_other_types(model: ModelFile, nodes: list[NodeProto]) -> Iterator[Refusal]:
    """The nodes that read a value which no part could take. A list of maps may stay inside one."""
    inputs = {value.name for value in model.proto.graph.input}
    types = model.inferred_types
    for node in nodes:
        for name in names_used(node):
            if name not in types or (map_in(types[name]) is not None and name not in inputs):
                continue
            try:
                require_input_type(types[name], f"'{name}'")
            except ModelError as error:
                yield Refusal(node, str(error))


def _refused_by_definitions(model: ModelFile, survey: Survey) -> Iterator[Refusal]:
    """A fault in a user's own definition is for the user to see, and so is not among these."""
    b = Builder(emits=False)
    errors = list[NodeError]()
    graph = Graph(survey.block, on_fault=errors.append, guess=partial(_guess, b, model, survey))
    with suppress(NodeError):  # from joining branches, for which no one node is to blame
        graph(b, *Arguments(b, survey.block, skips_unknown=True).values)
    for error in errors:
        outer = survey.block.find_ancestor_op_in_block(error.op)
        is_users = isinstance(error.op, NodeOp) and error.op.key in USERS_DEFINITIONS
        if outer is not None and not is_users and not isinstance(error, NeedsValuesError):
            yield Refusal(survey.nodes[outer], error.reason, error)


def _guess(b: Builder, model: ModelFile, survey: Survey, value: SSAValue) -> Any:
    """What onnx infers of a refused node's result, so that the nodes after it are asked too."""
    type = model.inferred_types.get(survey.names.get(value, ""))
    if type is None or not type.tensor_type.HasField("shape"):
        return UNKNOWN
    code = type.tensor_type.elem_type
    dims = type.tensor_type.shape.dim
    shape = [dim.dim_value if dim.dim_value > 0 else b.new_symbol() for dim in dims]
    if code == TensorProto.STRING:
        return Strings.constant(b, []).with_spans(Tensor(b, shape, dtypes.u64))
    return Tensor(b, shape, dtypes.BY_ONNX_CODE[code]) if code in dtypes.BY_ONNX_CODE else UNKNOWN
