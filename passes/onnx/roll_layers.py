"""Keeps one of a run of layers that differ only in their weights, so that it is compiled once.

Needs the types of `infer-shapes`. A layer is cut where its tensors would be stored anyway, so it
gets the kernels that it would have got. `unroll-layers` later launches those for each layer.

    %a = onnx.MatMul(%x, %w0)                %c = ctrl.repeat 3 (%in = %x) each () ... {
    %b = onnx.MatMul(%a, %w1)        ->        %w = sym.constant [stored "w0", stored "w1", ...]
    %c = onnx.MatMul(%b, %w2)                  %out = onnx.MatMul(%in, %w)
                                               ctrl.yield(%out) []
                                             }
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, NoneType
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.declined import Declined
from ...analysis.layers import Layers, Likeness, possible_layers, without_identities
from ...dialects.ctrl import RepeatOp, YieldOp
from ...dialects.levels import Level
from ...dialects.locations import nodes_of
from ...dialects.onnx.ops import NodeOp
from ...dialects.rewriting import clone, erase, insert_after, remove_dead_ops
from ...dialects.sym.ops import ConstantOp
from ...dialects.sym.types import TensorType, tensor_type
from ...processors import Processor
from ..base import FunctionPass
from ..remarks import remark

# One value for each layer.
Column = tuple[SSAValue, ...]


@dataclass(frozen=True)
class RollLayers(FunctionPass):
    """Replace layers that differ only in their weights with one ctrl.repeat."""

    name = "roll-layers"
    level = Level.ONNX
    optional = True

    def rewrite(self, block: Block, processor: Processor) -> None:
        if _roll_in(block):
            remove_dead_ops(block)


def _roll_in(block: Block) -> int:
    """Returns the number of runs that it has rolled, with those in the branches of an If."""
    nodes = [op for op in block.ops if isinstance(op, NodeOp)]
    branches = [region.block for op in nodes if op.op_type == "If" for region in op.regions]
    rolled = sum(map(_roll_in, branches))
    if not all(isinstance(type, TensorType | NoneType) for op in nodes for type in op.result_types):
        return rolled  # its nodes may be built once for each rank
    likeness = Likeness(block)
    pending = [range(len(likeness.nodes))]
    while pending:
        span = pending.pop()
        if run := _roll_longest(likeness, span):
            pending += [range(span.start, run.start), range(run.stop, span.stop)]
            rolled += 1
    return rolled


def _roll_longest(likeness: Likeness, span: range) -> range | None:
    """Returns the positions of the nodes that it has replaced."""
    nodes = likeness.nodes[span.start : span.stop]
    refusal: tuple[NodeOp, Declined] | None = None
    for layers in possible_layers(nodes, likeness.kinds[span.start : span.stop]):
        wiring = _Wiring(layers, likeness)
        if declined := wiring.why_not_rolled():
            refusal = refusal or (layers[0][0], declined)
            continue
        start = span.start + nodes.index(layers[0][0])
        _Roller(layers, wiring).roll()
        return range(start, start + len(layers) * len(layers[0]))
    if refusal:
        remark(refusal[0], "its layer is compiled anew for each repeat", refusal[1])
    return None


class _Wiring:
    """Where each operand of a layer comes from."""

    def __init__(self, layers: Layers, likeness: Likeness) -> None:
        self.likeness = likeness
        self.places: list[Sequence[Operation]] = list(zip(*layers, strict=True))
        self.inside = {node for layer in layers for node in layer}
        results = (column for like in self.places for column in _results_of(like))
        self.results = {column[0]: column for column in results}
        self.operands = dict.fromkeys(c for like in self.places for c in _operands_of(like))

    def is_internal(self, column: Column) -> bool:
        return self.results.get(column[0]) == column

    def passed_on_as(self, column: Column) -> Column | None:
        """The results that these operands are, each of the layer before."""
        results = self.results.get(column[1])
        is_passed = results and results[:-1] == column[1:] and column[0].owner not in self.inside
        return results if is_passed else None

    def why_not_rolled(self) -> Declined | None:
        for column in self.operands:
            if self.is_internal(column) or self.likeness.is_weight(column[0]):
                continue
            if not self.passed_on_as(column) and any(x.owner in self.inside for x in column):
                return Declined("the layers are not connected alike, each to the one before")
            if len(set(column)) > 1 and not all(map(_is_plain_data, column)):
                return Declined("they pass on integers, which may be sizes")
        names = [[tuple(nodes_of(node)) for node in like] for like in self.places]
        if len({like[0] for like in names}) != len(set(map(tuple, names))):
            return Declined("some of their nodes have the same name")
        return None


def _is_plain_data(value: SSAValue) -> bool:
    dtype = tensor_type(value).dtype
    return dtype.is_float or dtype.bits <= 16 or isinstance(value.owner, Block)


def _operands_of(like: Sequence[Operation]) -> list[Column]:
    return list(zip(*(map(without_identities, op.operands) for op in like), strict=True))


def _results_of(like: Sequence[Operation]) -> list[Column]:
    return list(zip(*(op.results for op in like), strict=True))


class _Roller:
    def __init__(self, layers: Layers, wiring: _Wiring) -> None:
        self._layers = layers
        self._wiring = wiring
        self._body = Block()
        # What stands for each column in the body.
        self._values: dict[Column, SSAValue] = {}
        self._names: dict[str, Sequence[str]] = {}

    def roll(self) -> None:
        wiring = self._wiring
        passed = {c: results for c in wiring.operands if (results := wiring.passed_on_as(c))}
        each = [c for c in wiring.operands if c not in passed and self._differs(c)]
        for column in *passed, *each:
            self._values[column] = self._body.insert_arg(column[0].type, len(self._body.args))
            self._values[column].name_hint = column[0].name_hint
        for like in wiring.places:
            self._add(like)

        def is_needed_of_each(column: Column) -> bool:
            needed = column[:-1] if column in passed.values() else column
            return any(use.operation not in wiring.inside for x in needed for use in x.uses)

        of_each = list(filter(is_needed_of_each, wiring.results.values()))
        yielded = [self._values[column] for column in (*passed.values(), *of_each)]
        self._body.add_op(YieldOp.of(yielded, ()))
        initial = [column[0] for column in passed]
        repeat = RepeatOp.of(len(self._layers), initial, each, self._names.values(), self._body)
        insert_after(self._layers[-1][-1], repeat)

        replaced = [column[-1] for column in passed.values()]
        replaced += [value for column in of_each for value in column]
        for old, new in zip(replaced, repeat.results, strict=True):
            new.name_hint = old.name_hint
            old.replace_all_uses_with(new)
        for layer in reversed(self._layers):
            for node in reversed(layer):
                erase(node)

    def _differs(self, column: Column) -> bool:
        """Whether each layer takes another tensor from outside, which is no weight."""
        wiring = self._wiring
        is_given = not wiring.is_internal(column) and not wiring.likeness.is_weight(column[0])
        return is_given and len(set(column)) > 1

    def _add(self, like: Sequence[Operation]) -> None:
        """Add the first of some nodes to the body, for all of them."""
        operands = list(map(self._value, _operands_of(like)))
        first = like[0]
        copy = clone(first, {}, lambda size: size)
        copy.operands = operands
        self._body.add_op(copy)
        for column, result in zip(_results_of(like), copy.results, strict=True):
            result.name_hint = column[0].name_hint
            self._values[column] = result
        for names in zip(*map(nodes_of, like), strict=False):
            self._names[names[0]] = names

    def _value(self, column: Column) -> SSAValue:
        if column in self._values:
            return self._values[column]
        first = column[0]
        owners = [value.owner for value in column if isinstance(value.owner, Operation)]
        if len(set(column)) == 1:
            return first
        if isinstance(first.owner, NodeOp):  # which makes a weight of others
            self._add(owners)
            return self._values[column]
        values = [op.value for op in owners if isinstance(op, ConstantOp)]
        if all(value == values[0] for value in values):
            return first
        constant = ConstantOp.of(ArrayAttr(values), first.type)
        self._body.add_op(constant)
        constant.result.name_hint = first.name_hint
        self._values[column] = constant.result
        return constant.result
