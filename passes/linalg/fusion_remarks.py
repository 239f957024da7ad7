"""Tells the user which kernels stayed apart, where one kernel might have been expected."""

from __future__ import annotations

from xdsl.ir import Block, SSAValue

from ...analysis.declined import Declined
from ...analysis.generics import (
    contraction_in,
    generics,
    is_view,
    readers_of,
    reductions,
    tensors_used,
)
from ...dialects.lin.ops import GenericOp
from ...dialects.locations import describe_nodes, nodes_of
from ...dialects.sym.types import tensor_type
from ..remarks import remark

MAX_NAMED_READERS = 3


def reader_nodes(block: Block) -> dict[GenericOp, list[str]]:
    """For each generic, the first other nodes that compute with it. Call this before fusing."""
    in_order = generics(block)
    positions = {generic: position for position, generic in enumerate(in_order)}
    nodes: dict[GenericOp, list[str]] = {}
    for generic in reversed(in_order):
        names: list[str] = []
        readers = readers_of(generic.results[0]) & positions.keys()
        for reader in sorted(readers, key=positions.__getitem__):
            if _are_one_node(generic, reader):
                if not reductions(reader):  # such as the bias of a Conv, which fusion may move on
                    names += nodes[reader]
            elif is_view(reader) and nodes[reader]:
                names += nodes[reader]
            else:
                names += nodes_of(reader)
        nodes[generic] = list(dict.fromkeys(names))[:MAX_NAMED_READERS]
    return nodes


def remark_unfused(
    producer: GenericOp, readers: list[str], declined: Declined, constants: set[SSAValue]
) -> None:
    """Call this when all is fused. `readers` are those of `reader_nodes`."""
    if not readers or _is_a_layer_before_a_product(producer):
        return
    if producer.results[0] in constants or _is_a_parameter(producer, constants):
        return
    if any(_are_one_node(producer, reader) for reader in readers_of(producer.results[0])):
        return  # its node is defined as several kernels
    remark(producer, f"not fused with {describe_nodes(readers)}", declined, readers)


def _is_a_parameter(producer: GenericOp, constants: set[SSAValue]) -> bool:
    """Whether it comes from weights and single numbers, for larger readers, as a scale does."""
    sources = tensors_used(producer)
    if not all(source in constants or tensor_type(source).count == 1 for source in sources):
        return False
    readers = readers_of(producer.results[0])
    return all(reader.type.count != producer.type.count for reader in readers)


def _are_one_node(first: GenericOp, second: GenericOp) -> bool:
    """A fused generic counts as its last node."""
    return nodes_of(first)[-1:] == nodes_of(second)[-1:]


def _is_a_layer_before_a_product(producer: GenericOp) -> bool:
    """Whether it has a reduction, and a product reads it. No two such layers share a kernel."""
    if not reductions(producer):
        return False
    return any(contraction_in(reader) for reader in readers_of(producer.results[0]))
