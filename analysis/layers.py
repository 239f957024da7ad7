"""Finds layers in a graph: runs of ONNX nodes that repeat, with other weights."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, pairwise

from xdsl.ir import Block, Operation, SSAValue

from ..dialects.ctrl import MAX_REPEATS
from ..dialects.onnx.ops import NodeOp, NoneOp
from ..dialects.sym.constants import ElementsAttr
from ..dialects.sym.ops import ConstantOp

Layers = list[Sequence[NodeOp]]

# Fewer layers, or fewer nodes in all, compile quickly as they are.
MIN_LAYERS = 3
MIN_NODES = 24
# Bounds the lengths of a layer that are tried.
MAX_CANDIDATES = 8
# So few floats may be a setting of their node, such as a Resize's scales, and are no weight.
MAX_SETTING_ELEMENTS = 10
_PRODUCTS = ("MatMul", "Gemm", "Einsum", "Attention", "MoE")


class Likeness:
    """Numbers a block's nodes, so that those are equal which differ only in what they read."""

    def __init__(self, block: Block) -> None:
        self._numbers: dict[Hashable, int] = {}
        # The constants, and what nodes make of them alone.
        self._weights: dict[SSAValue, int] = {}
        self.nodes: list[NodeOp] = []  # all others
        self.kinds: list[int] = []
        for op in block.ops:
            if isinstance(op, NodeOp):
                self._add(op)

    def is_weight(self, value: SSAValue) -> bool:
        return value in self._weights or isinstance(value.owner, ConstantOp | NoneOp)

    def _add(self, node: NodeOp) -> None:
        kind = self._number(node if _is_unique(node) else self._describe(node))
        if node.operands and not node.regions and all(map(self.is_weight, node.operands)):
            for position, result in enumerate(node.results):
                self._weights[result] = self._number((kind, position))
        else:
            self.nodes.append(node)
            self.kinds.append(kind)

    def _describe(self, node: NodeOp) -> Hashable:
        operands = tuple(map(self._describe_operand, node.operands))
        attributes = frozenset(node.attributes.items())
        return node.key, attributes, operands, node.result_types

    def _describe_operand(self, value: SSAValue) -> Hashable:
        value = without_identities(value)
        if value in self._weights:
            return self._weights[value]
        constant = value.owner
        if not isinstance(constant, ConstantOp):
            return value.type
        elements = None if _may_differ(constant) else constant.value
        self._weights[value] = self._number((elements, value.type))
        return self._weights[value]

    def _number(self, description: Hashable) -> int:
        return self._numbers.setdefault(description, len(self._numbers))


def without_identities(value: SSAValue) -> SSAValue:
    """Exporters store equal weights once, and give the others their names by an Identity."""
    node = value.owner
    if isinstance(node, NodeOp) and node.op_type == "Identity":
        if isinstance(node.operands[0].owner, ConstantOp):
            return node.operands[0]
    return value


def _may_differ(constant: ConstantOp) -> bool:
    """Whether no definition needs its elements while compiling."""
    if not isinstance(constant.value, ElementsAttr):
        return True
    elements = constant.value.data
    return elements.dtype.is_float and len(elements.values) > MAX_SETTING_ELEMENTS


def _is_unique(node: NodeOp) -> bool:
    """Convolutions count too, since their layouts could not pass from one layer to the next."""
    return bool(node.regions or node.symbols_after()) or "Conv" in node.op_type


def _is_product(op: Operation) -> bool:
    return isinstance(op, NodeOp) and any(word in op.op_type for word in _PRODUCTS)


def possible_layers(nodes: Sequence[NodeOp], kinds: Sequence[int]) -> Iterator[Layers]:
    """Runs of nodes whose kinds repeat, the longest first. How they are connected is left open."""
    runs = [(period, _longest_run(kinds, period)) for period in _likely_periods(kinds)]
    for period, run in sorted(runs, key=lambda item: item[0] - len(item[1])):
        if len(run) < max(MIN_LAYERS * period, MIN_NODES):
            continue
        if not any(map(_is_product, nodes[run.start : run.start + period])):
            continue
        offset = _best_cut(nodes[run.start : run.start + 3 * period], period)
        if offset is None:
            continue
        starts = range(run.start + offset, run.stop - period + 1, period)[:MAX_REPEATS]
        layers = [nodes[start : start + period] for start in starts]
        # The first and the last may be connected in their own way.
        for some in layers, layers[1:], layers[:-1], layers[1:-1]:
            if len(some) >= MIN_LAYERS:
                yield some


def _likely_periods(kinds: Sequence[int]) -> list[int]:
    """The distances between nodes of one kind that cover the most."""
    positions: dict[int, list[int]] = defaultdict(list)
    for position, kind in enumerate(kinds):
        positions[kind].append(position)
    covered = Counter[int]()
    for of_kind in positions.values():
        if len(of_kind) >= MIN_LAYERS:
            for earlier, later in pairwise(of_kind):
                covered[later - earlier] += later - earlier
    return [period for period, _ in covered.most_common(MAX_CANDIDATES)]


def _longest_run(kinds: Sequence[int], period: int) -> range:
    longest = range(0)
    start = 0
    for repeats, group in groupby(a == b for a, b in zip(kinds, kinds[period:], strict=False)):
        count = sum(1 for _ in group)
        if repeats and count + period > len(longest):
            longest = range(start, start + count + period)
        start += count
    return longest


def _best_cut(nodes: Sequence[NodeOp], period: int) -> int | None:
    """Where in three periods a layer should start: where few tensors pass, all stored anyway."""
    positions: dict[Operation, int] = {node: position for position, node in enumerate(nodes)}
    passing = [0] * len(nodes)
    parts_a_kernel = [False] * len(nodes)
    for position, node in enumerate(nodes[: 2 * period]):
        for result in node.results:
            users = {use.operation for use in result.uses}
            is_stored = len(users) > 1 or len(node.results) > 1 or any(map(_is_product, users))
            last = max((positions.get(user, 0) for user in users), default=0)
            for cut in range(position + 1, last + 1):
                passing[cut] += 1
                parts_a_kernel[cut] |= not is_stored
    cuts = (cut for cut in range(period, 2 * period) if not parts_a_kernel[cut])
    best = min(cuts, key=passing.__getitem__, default=None)
    return None if best is None else best - period
