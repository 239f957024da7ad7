"""Puts the nodes that a graph's outputs need into an order in which they can run."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from onnx import GraphProto, NodeProto, OperatorSetIdProto

from ..errors import ModelError


def node_name(node: NodeProto) -> str:
    """The node's own name, or else one made from its op and its first output."""
    return node.name or f"{node.op_type}->{next(filter(None, node.output), '')}"


def domain_of(owner: NodeProto | OperatorSetIdProto) -> str:
    """The default domain has two names, and is "" here."""
    return "" if owner.domain == "ai.onnx" else owner.domain


def has_subgraphs(node: NodeProto) -> bool:
    return any(attribute.HasField("g") for attribute in node.attribute)


def walk_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """Each node, followed by those of its subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from walk_nodes(attribute.g.node)


def needed_nodes(
    nodes: Sequence[NodeProto], outputs: Iterable[str], available: Container[str]
) -> list[NodeProto]:
    """The nodes that the outputs need, sorted. The file's order is kept wherever it is valid."""
    producers: dict[str, int] = {}
    for number, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, number) != number:
                first = node_name(nodes[producers[name]])
                raise ModelError(f"nodes '{first}' and '{node_name(node)}' both produce '{name}'")

    def sources(names: Iterable[str], user: str) -> set[int]:
        names = [name for name in names if name]
        for name in names:
            if name not in producers and name not in available:
                raise ModelError(
                    f"{user} uses '{name}', which no node, input or initializer defines"
                )
        return {producers[name] for name in names if name in producers}

    needs: dict[int, set[int]] = {}
    pending = list(sources(outputs, "an output of the graph"))
    while pending:
        if (number := pending.pop()) not in needs:
            node = nodes[number]
            needs[number] = sources(names_used(node), f"node '{node_name(node)}' ({node.op_type})")
            pending += needs[number]

    sorter = TopologicalSorter(needs)
    try:
        sorter.prepare()
    except CycleError as error:
        names = [f"'{node_name(nodes[number])}'" for number in error.args[1][:10]]
        raise ModelError(f"the graph has a cycle: {' -> '.join(names)}") from None
    ready: list[int] = []
    order: list[NodeProto] = []
    while sorter.is_active():
        for number in sorter.get_ready():
            heappush(ready, number)
        order.append(nodes[ready[0]])
        sorter.done(heappop(ready))
    return order


def names_used(node: NodeProto) -> list[str]:
    """A node's inputs, and the outer values that its subgraphs use."""
    graphs = (attribute.g for attribute in node.attribute if attribute.HasField("g"))
    return [*node.input, *(name for graph in graphs for name in captured(graph))]


def captured(graph: GraphProto) -> list[str]:
    local = {value.name for value in (*graph.input, *graph.initializer)}
    local.update(tensor.values.name for tensor in graph.sparse_initializer)
    local.update(name for node in graph.node for name in node.output)
    used = [name for node in graph.node for name in names_used(node)]
    return [name for name in used + [value.name for value in graph.output] if name not in local]
