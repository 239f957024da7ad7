"""Splits a model into parts that run one after another, each compiled or in onnxruntime."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from onnx import NodeProto

from ...errors import InputError, suggestion
from ...frontend.model_file import ModelFile
from ...frontend.ordering import names_used, node_name, walk_nodes
from ...frontend.surgery import needs_of, ordered_nodes, weight_names
from .support import Refusal


@dataclass(frozen=True)
class Part:
    """Its inputs and outputs are the values that it shares with the caller and other parts."""

    is_compiled: bool
    nodes: list[NodeProto]
    inputs: list[str]
    outputs: list[str]


def partition(model: ModelFile, refused: Sequence[Refusal], deny: Collection[str]) -> list[Part]:
    """The fewest parts, or none if no node needs the fallback."""
    nodes = ordered_nodes(model)
    foreign = {id(node) for node in _denied(model, nodes, deny)}
    unsupported = {tuple(refusal.node.output) for refusal in refused}
    foreign |= {id(node) for node in nodes if tuple(node.output) in unsupported}
    if not foreign:
        return []
    # Like a weight, a Constant goes into every part that uses it.
    constants = {node.output[0]: node for node in nodes if node.op_type == "Constant"}
    computing = [node for node in nodes if node.op_type != "Constant"]
    ours_first = _groups(computing, foreign, starts_foreign=False)
    foreign_first = _groups(computing, foreign, starts_foreign=True)
    groups = min(ours_first, foreign_first, key=len) or [[]]

    wanted = [value.name for value in model.proto.graph.output]
    stored = {*constants, *weight_names(model)}
    parts = list[Part]()
    for group in reversed(groups):
        outputs = {name for node in group for name in node.output}
        if not parts:  # the last part also gives the constant outputs
            outputs |= stored
        given = [name for name in dict.fromkeys(wanted) if name in outputs]
        needs = needs_of(group)
        members = [constants[name] for name in dict.fromkeys(needs + given) if name in constants]
        members += group
        inputs = [name for name in needs if name not in stored]
        is_compiled = foreign.isdisjoint(map(id, members))
        parts.insert(0, Part(is_compiled, members, inputs, given))
        wanted += inputs
    return parts


def _groups(
    nodes: Sequence[NodeProto], foreign: set[int], starts_foreign: bool
) -> list[list[NodeProto]]:
    """The engines take turns, and each node goes into the earliest turn that it can."""
    turns: dict[str, int] = {}
    groups: dict[int, list[NodeProto]] = {}
    for node in nodes:
        turn = max((turns.get(name, 0) for name in names_used(node)), default=0)
        is_foreign_turn = starts_foreign == (turn % 2 == 0)
        if is_foreign_turn != (id(node) in foreign):
            turn += 1
        turns |= dict.fromkeys(filter(None, node.output), turn)
        groups.setdefault(turn, []).append(node)
    return [groups[turn] for turn in sorted(groups)]


def _denied(model: ModelFile, nodes: Sequence[NodeProto], deny: Collection[str]) -> list[NodeProto]:
    def names(outer: NodeProto) -> set[str]:
        inside = list(walk_nodes([outer]))
        qualified = (f"{node.domain}.{node.op_type}" for node in inside if node.domain)
        return {*map(node_name, inside), *(node.op_type for node in inside), *qualified}

    known = {name for node in model.proto.graph.node for name in names(node)}
    for name in deny:
        if name not in known:
            advice = suggestion(name, known) or "`stepwell check` lists its ops"
            raise InputError(f"{model.label} has no op or node named {name!r} to deny; {advice}")
    return [node for node in nodes if not names(node).isdisjoint(deny)]
