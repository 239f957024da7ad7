"""Cuts a model down to the few nodes that still compute a wrong result.

A part gets its inputs from the reference's run, and only the values that leave it are compared.
So inside a part, fusion and the reuse of buffers work as they do in the whole model.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from ..frontend.model_file import ModelFile
from ..frontend.ordering import names_used
from ..frontend.surgery import extract, needs_of, ordered_nodes, weight_names

# Taking out nodes one at a time costs a compile for each.
MAX_SINGLE_REMOVALS = 24
# Integer tensors up to this size are likely sizes or axes, which must stay constant.
MAX_STRUCTURE = 16
_RANDOM_OPS = ("Random", "Bernoulli", "Multinomial")


@dataclass(frozen=True)
class Part:
    nodes: Sequence[NodeProto]
    proto: ModelProto
    feeds: dict[str, Any]


def is_random(node: NodeProto) -> bool:
    if node.op_type == "Dropout":
        return len(node.input) > 2  # it may be in training mode
    return node.op_type.startswith(_RANDOM_OPS)


class Parts:
    """`values` has the inputs, and what the reference has computed for every node's outputs.

    Random nodes are never in a part, since no two engines draw the same numbers.
    """

    def __init__(self, model: ModelFile, values: Mapping[str, Any], fed: Sequence[str]) -> None:
        self._model = model
        self._values = values
        graph = model.proto.graph
        self._all = ordered_nodes(model)
        self._weights = weight_names(model).difference(fed)
        self.nodes = [
            node for node in self._all if node.op_type != "Constant" and not is_random(node)
        ]
        self._declared = {value.name: value for value in graph.input}
        self._results = {value.name for value in graph.output}
        self._constant = set(self._weights)
        for node in self._all:
            if not is_random(node) and self._constant.issuperset(filter(None, names_used(node))):
                self._constant.update(node.output)

    def of(self, nodes: Sequence[NodeProto], expose_all: bool = False) -> Part | None:
        """The part made of these nodes. None if it would need a value that is no tensor."""
        inside = set(map(id, nodes))
        used = {name for node in self._all if id(node) not in inside for name in names_used(node)}
        made = (name for node in nodes for name in node.output if name)
        leaving = [name for name in made if expose_all or name in used or name in self._results]
        inputs = list[ValueInfoProto]()
        constants = []
        feeds = dict[str, Any]()
        for name in needs_of(nodes):
            if name in self._weights:
                continue
            value = self._values[name]
            if name not in self._declared and not isinstance(value, np.ndarray):
                return None
            if name not in self._declared and (name in self._constant or _is_structure(value)):
                constants.append(numpy_helper.from_array(value, name))
            else:
                inputs.append(self._declared.get(name) or self._describe(name))
                feeds[name] = value
        if not leaving:
            return None
        proto = extract(self._model, nodes, inputs, map(self._describe, leaving), constants)
        return Part(nodes, proto, feeds)

    def _describe(self, name: str) -> ValueInfoProto:
        if not isinstance(value := self._values[name], np.ndarray):
            return ValueInfoProto(name=name)
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
        )

    def smallest(self, whole: Part, fails: Callable[[Part], bool]) -> Part:
        """Bisect for the end, then for the start, and then try single nodes. `whole` must fail."""
        best = whole

        def shrinks(nodes: Sequence[NodeProto]) -> bool:
            nonlocal best
            part = self.of(nodes)
            if part is None or not fails(part):
                return False
            best = part
            return True

        for keep_front in True, False:
            nodes = best.nodes
            passing = 0
            failing = len(best.nodes)
            while failing - passing > 1:
                count = (passing + failing) // 2
                if shrinks(nodes[:count] if keep_front else nodes[-count:]):
                    failing = count
                else:
                    passing = count
        shrinks(_ancestors(best.nodes))
        count = MAX_SINGLE_REMOVALS + 1
        while len(best.nodes) < count:
            count = len(best.nodes)
            for node in best.nodes[::-1]:
                shrinks([other for other in best.nodes if other is not node])
        return best


def _is_structure(value: np.ndarray) -> bool:
    return value.dtype == np.int64 and value.ndim <= 1 and value.size <= MAX_STRUCTURE


def _ancestors(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """The last node, and those of the others that lead to it."""
    kept = [nodes[-1]]
    needed = set(names_used(nodes[-1]))
    for node in reversed(nodes[:-1]):
        if not needed.isdisjoint(filter(None, node.output)):
            kept.insert(0, node)
            needed.update(names_used(node))
    return kept
