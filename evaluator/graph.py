"""Runs the definitions of a block's nodes, one after another, on a builder."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, NoneType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..builder.builder import Builder
from ..builder.compounds import Optional, unwrapped
from ..builder.control import Branch, differ_in_rank
from ..builder.maps import Map, Maps
from ..builder.parts import Compound
from ..builder.ranks import OpenRank, broadcast_open_ranks, require_open_rank
from ..builder.registry import DEFINITIONS, TAKE_STRINGS_AND_MAPS, users_file
from ..builder.scopes import Scope
from ..builder.strings import Strings, through_spans
from ..builder.tensor import StructureError, Tensor
from ..dialects.ctrl import RepeatOp
from ..dialects.locations import OpError
from ..dialects.module import port_names
from ..dialects.onnx.attributes import TensorAttr
from ..dialects.onnx.ops import CustomOp, NodeOp, NoneOp
from ..dialects.sym.constants import ElementsAttr, store_of
from ..dialects.sym.ops import CheckOp, ConstantOp
from ..dialects.sym.size import Size
from ..dialects.sym.types import tensor_type
from ..errors import InternalError, ModelError, describe_failure
from ..frontend.functions import expand_schema_function
from ..frontend.model_file import ModelFile
from .arguments import check_arguments
from .faults import NeedsValuesError, NodeError, subject
from .paths import UNKNOWN, Evaluation, Fork, Path, Paths, Values, fault_of, require_side
from .support import has_definition, is_defined

# All other ops get what an optional holds.
TAKE_OPTIONALS = ("Identity", "Loop", "OptionalHasElement")
# From which input on these ops take an open rank as it is. All others are run for each rank.
TAKE_OPEN_RANKS = {"Identity": 0, "If": 0, "Loop": 2, "Max": 0, "Mean": 0, "Min": 0, "Sum": 0}
BROADCAST_MANY = ("Max", "Mean", "Min", "Sum")
MAX_RANK_COMBINATIONS = 256
# These only move elements, or look at shapes. Given strings, they are run on the spans.
MOVE_ELEMENTS = {
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Shape", "Size"),
    *("Concat", "Split", "Slice", "Pad", "CenterCropPad", "Trilu", "ReverseSequence", "Where"),
    *("Gather", "GatherElements", "GatherND", "Compress", "OneHot", "DepthToSpace", "SpaceToDepth"),
    *(
        "Scatter",
        "ScatterElements",
        "ScatterND",
        "TensorScatter",
        "ai.onnx.ml.ArrayFeatureExtractor",
    ),
    *("SequenceConstruct", "SequenceAt", "SequenceInsert", "SequenceErase", "SequenceLength"),
    *("SplitToSequence", "ConcatFromSequence"),
}
# These pass on a value of any kind.
PASS_VALUES = (*TAKE_OPTIONALS, "Optional", "OptionalGetElement")


class Graph:
    """A block of the `onnx` dialect as a function: `graph(b, *inputs)` gives its outputs.

    Definitions get their graph attributes in this form.
    """

    def __init__(
        self,
        block: Block,
        outer: Values | None = None,
        own_nodes: bool = True,
        on_fault: Callable[[NodeError], None] | None = None,
        copies: int = 1,
        guess: Callable[[SSAValue], Any] = lambda _: UNKNOWN,
    ) -> None:
        """With `on_fault`, a faulty node is reported to it. Its results are then what `guess` says,
        and so are those of a node that has no definition or reads an unknown value.

        `copies` is the number of paths through the blocks around this one.
        """
        self._on_fault = on_fault
        self._guess = guess
        self._block = block
        *self._ops, self._terminator = block.ops
        self._outer = Values() if outer is None else outer
        self._own_nodes = own_nodes  # false for the function body of a standard op
        self._copies = copies
        self.output_count = len(self._terminator.operands)
        self.has_subgraphs = any(op.regions for op in self._ops)

    def __call__(self, b: Builder, *inputs: Any) -> list[Any]:
        if len(inputs) != len(self._block.args):
            raise ModelError(f"a subgraph takes {len(self._block.args)} inputs, not {len(inputs)}")
        values = self._outer.new_child(dict(zip(self._block.args, inputs, strict=True)))
        paths = Paths(b, self._block, values, partial(self._defining, b))
        for op in self._ops:
            if isinstance(op, ConstantOp):
                values[op.result] = constant = b.from_attribute(op.value, tensor_type(op.result))
                constant.name = op.result.name_hint
            elif isinstance(op, NoneOp):
                values[op.result] = None
            elif isinstance(op, CheckOp):
                b.scope.add(op.clone())
            elif isinstance(op, NodeOp):
                self._run_on_all_paths(b, op, paths)
            elif isinstance(op, RepeatOp):
                paths.join()
                self._run_layers(b, op, values)
            else:
                raise OpError(op, f"'{op.name}' cannot be mixed with ops of the onnx dialect")
        paths.join()
        return [values[operand] for operand in self._terminator.operands]

    def _run_layers(self, b: Builder, repeat: RepeatOp, values: Values) -> None:
        def tensors(items: Iterable[Any]) -> list[Tensor]:
            items = list(items)
            if not all(isinstance(item, Tensor) for item in items):
                raise OpError(repeat, "the layers of a ctrl.repeat take and give only tensors")
            return items

        graph = Graph(repeat.body, values, copies=self._copies)
        initial = tensors(values[x] for x in repeat.operands[: repeat.passed])
        each = [tensors(values[x] for x in column) for column in repeat.inputs_of_each()]
        names = repeat.node_names
        results = b.layers(repeat.count, initial, each, names, lambda *x: tensors(graph(b, *x)))
        for result, tensor in zip(repeat.results, results, strict=True):
            values[result] = tensor
            _build(b, tensor, result.name_hint)

    def _run_on_all_paths(self, b: Builder, node: NodeOp, paths: Paths) -> None:
        inputs = (path.values[x] for path in paths.root.ends() for x in node.operands)
        if node.regions or any(isinstance(x, OpenRank) for x in inputs):
            paths.limit(self._copies)
        try:
            paths.advance(node, partial(self._run_or_fork, b, node, self._copies * paths.count))
        except NodeError as error:
            if self._on_fault is None:
                raise
            self._on_fault(error)
            paths.advance(node, partial(self._make_unknown, node))

    def _make_unknown(self, node: NodeOp, path: Path) -> None:
        path.values.update({result: self._guess(result) for result in node.results})

    def _run_or_fork(self, b: Builder, node: NodeOp, copies: int, path: Path) -> None:
        if _is_unknown(node, path.values):
            self._make_unknown(node, path)
            return
        with self._defining(b, node, path.values):
            _prepare_operands(b, node, path.values)
            if operands := _open_operands(node, path.values):
                path.fork = _fork_on_rank(node, path, operands)
                return
            try:
                self._run_node(b, node, path.values, copies)
            except _DisagreementError as error:
                first, second = (_side_after(node, path, branch) for branch in error.branches)
                path.fork = Fork(node, error.condition, (first, second))

    def _run_node(self, b: Builder, node: NodeOp, values: Values, copies: int) -> None:
        inputs = [values[operand] for operand in node.operands]
        first_op = len(b.scope.ops)
        if node.op_type not in TAKE_OPTIONALS:
            inputs = [unwrapped(b, x) for x in inputs]
        node.verify_inputs([_type_to_verify(x) for x in inputs])
        if node.op_type in BROADCAST_MANY and any(isinstance(x, OpenRank) for x in inputs):
            outputs = broadcast_open_ranks(b, inputs, partial(b.standard, node.op_type))
        else:
            outputs = self._define(b, node, inputs, values, copies)
        outputs = _as_results(node, outputs)
        outputs = [b.with_short_sizes(y) if isinstance(y, Tensor) else y for y in outputs]
        for result, output in zip(node.results, outputs, strict=True):
            values[result] = output
            _build(b, output, result.name_hint)
        b.scope.evaluations.append(Evaluation(node, outputs, b.scope.ops[first_op:]))

    def _define(
        self, b: Builder, node: NodeOp, inputs: list[Any], values: Values, copies: int
    ) -> Any:
        if any(isinstance(x, Strings | Map | Maps) for x in inputs):
            if _moves_strings(node, inputs):
                return through_spans(b, inputs, lambda x: self._define(b, node, x, values, copies))
            is_taken = DEFINITIONS.get(node.key) in TAKE_STRINGS_AND_MAPS
            if not is_taken and node.op_type not in PASS_VALUES:
                raise ModelError("this op is not supported for strings or maps")
        if not has_definition(node.key):
            return _run_schema_function(b, node, inputs)
        attributes = node.attribute_values()
        for name, value in attributes.items():
            if isinstance(value, TensorAttr):
                attributes[name] = tensor = b.from_attribute(value.value, value.type)
                tensor.read_array = partial(_array_of, value, node)
        for name, region in zip(node.graph_names, node.regions, strict=True):
            attributes[name] = Graph(region.block, values, self._own_nodes, copies=copies)
        definition = DEFINITIONS.get(node.key, _if)
        check_arguments(definition, inputs, attributes, types=isinstance(node, CustomOp))
        return definition(b, *inputs, **attributes)

    @contextmanager
    def _defining(self, b: Builder, node: NodeOp, values: Values) -> Iterator[None]:
        """Make `node` the builder's subject, and add it to the errors that are raised inside."""
        outer = b.node, b.subject, b.location, b.output_count
        b.output_count = len(node.results)
        if self._own_nodes:
            b.node = node
            b.subject = subject(node)
            b.location = node.location
        try:
            yield
        except (ModelError, VerifyException) as error:
            if not self._own_nodes or isinstance(error, OpError):
                raise
            if isinstance(error, StructureError) and (names := _sources(node, error, values)):
                raise NeedsValuesError(node, str(error), values, names) from None
            raise NodeError(node, str(error), values) from None
        except Exception as error:
            if isinstance(error, InternalError | MemoryError) or not self._own_nodes:
                raise
            if (path := users_file(node.key)) is None:
                raise InternalError(f"{b.subject}: {type(error).__name__}: {error}") from error
            failure = describe_failure(error, path)
            raise NodeError(node, f"its definition failed at {failure}", values) from error
        finally:
            b.node, b.subject, b.location, b.output_count = outer


def _moves_strings(node: NodeOp, inputs: Sequence[Any]) -> bool:
    if node.op_type not in MOVE_ELEMENTS or any(isinstance(x, Map | Maps) for x in inputs):
        return False
    if node.op_type == "SequenceInsert" and not all(isinstance(x, Strings) for x in inputs[:2]):
        raise ModelError("the item must have the element type of the sequence")
    if isinstance(node, CustomOp) and any(isinstance(x, Strings) for x in inputs[1:]):
        return False
    return node.attribute_values().get("reduction", "none") == "none"


def _array_of(attribute: TensorAttr, node: NodeOp) -> np.ndarray:
    if isinstance(attribute.value, ElementsAttr):
        return attribute.value.data.to_array()
    module = node.get_toplevel_object()
    store = store_of(module) if isinstance(module, ModuleOp) else None
    if store is None:
        raise ModelError(f"the IR names no weights, which would have {attribute.value.data!r}")
    return ModelFile.of_store(store).array(attribute.value.data)


def _run_schema_function(b: Builder, node: NodeOp, inputs: Sequence[Any]) -> list[Any]:
    body = expand_schema_function(node, [None if x is None else x.type for x in inputs])
    left_out = [None] * (len(body.args) - len(inputs))
    return Graph(body, own_nodes=False)(b, *inputs, *left_out)


def _is_unknown(node: NodeOp, values: Values) -> bool:
    """Whether it, or a node inside it, is not supported or reads an unknown value."""
    for op in node.walk():
        if isinstance(op, NodeOp) and not is_defined(op):
            return True
        if any(values.get(operand) is UNKNOWN for operand in op.operands):
            return True
    return False


def _type_to_verify(value: Any) -> Attribute:
    """The type to check against a schema, which asks only for a tensor's element type."""
    if isinstance(value, OpenRank):
        return value.data.type
    return NoneType() if value is None else value.type


def _as_results(node: NodeOp, outputs: Any) -> list[Any]:
    count = len(node.results)
    results = list(outputs[:count]) if isinstance(outputs, list | tuple) else [outputs]
    if len(results) < count or not all(isinstance(y, Tensor | Compound) for y in results):
        raise ModelError(f"the op's definition must return {count} tensor(s)")
    return results


def _build(b: Builder, output: Any, name: str | None) -> None:
    """Put a node's output into the IR now, so that no recipe waits on a long chain of others."""
    if isinstance(output, OpenRank):
        _build(b, output.data, name)
    elif isinstance(output, Compound):
        for part in output.parts():
            _build(b, part, None)
    elif isinstance(output, Tensor) and output.known is None and b.emits:
        output.value.name_hint = output.value.name_hint or name


def _prepare_operands(b: Builder, node: NodeOp, values: Values) -> None:
    """Uncover the open ranks in optionals, and settle those that a Concat's other inputs decide."""
    if node.op_type not in TAKE_OPTIONALS:
        for operand in node.operands:
            if isinstance(x := values[operand], Optional) and isinstance(x.value, OpenRank):
                values[operand] = unwrapped(b, x)
    ranks = [x.rank for operand in node.operands if isinstance(x := values[operand], Tensor)]
    if node.op_type == "Concat" and ranks:
        for operand in _open_operands(node, values):
            values[operand] = require_open_rank(b, values[operand], ranks[0])


def _open_operands(node: NodeOp, values: Values) -> list[SSAValue]:
    """The operands for each of whose ranks the node must be run."""
    operands = node.operands[: TAKE_OPEN_RANKS.get(node.op_type, len(node.operands))]
    return [x for x in dict.fromkeys(operands) if isinstance(values[x], OpenRank)]


def _fork_on_rank(node: NodeOp, path: Path, operands: Sequence[SSAValue]) -> Fork:
    combinations = math.prod(len(path.values[x].shapes) for x in operands)
    if combinations > MAX_RANK_COMBINATIONS and node.op_type != "Concat":
        raise ModelError(
            f"its inputs may have {combinations} combinations of ranks, and only "
            f"{MAX_RANK_COMBINATIONS} are compiled; fix their sizes with --dim or dims="
        )
    is_highest, highest, lower = path.values[operands[0]].split()
    first = path.side(Scope(), {operands[0]: highest})
    second = path.side(Scope(), {operands[0]: lower})
    return Fork(node, is_highest, (first, second))


def _side_after(node: NodeOp, path: Path, branch: Branch) -> Path:
    results = _as_results(node, branch.values)
    return path.side(branch.scope, dict(zip(node.results, results, strict=True)))


def _sources(node: NodeOp, error: StructureError, values: Values) -> list[str]:
    """The inputs that a structural operand is computed from, if they are all small."""
    direct = [operand for operand in node.operands if values[operand] is error.tensor]
    pending = direct or [
        x for x in node.operands[1:] if _is_small(values[x]) and not values[x].dtype.is_float
    ]
    seen = set[SSAValue]()
    arguments = set[str]()
    while pending:
        value = pending.pop()
        tensor = values.get(value)
        if value in seen or tensor is None:
            continue
        if isinstance(tensor, Tensor) and tensor.known is not None:
            continue
        seen.add(value)
        if isinstance(value.owner, Operation):
            pending += [operand for op in value.owner.walk() for operand in op.operands]
        elif _is_small(tensor) and isinstance(function := value.owner.parent_op(), FuncOp):
            names = port_names(function, "inputs", len(function.args))
            arguments.add(names[function.args.index(value)])
        else:
            return []
    return sorted(arguments)


def _is_small(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.rank <= 1 or value.shape == (1,) * value.rank)


class _DisagreementError(Exception):
    """The branches of an If differ in rank, so the path that it is on has to fork."""

    def __init__(self, condition: Size, branches: Sequence[Branch]) -> None:
        self.condition = condition
        self.branches = branches


def _if(
    b: Builder, condition: Tensor | OpenRank, *, then_branch: Graph, else_branch: Graph
) -> list[Any]:
    """The definition of If. It is here, as it may fork the path of the nodes that follow it."""
    chosen = b.size_from(OpenRank.of(condition).data.item)
    if isinstance(chosen, int):
        return then_branch(b) if chosen else else_branch(b)
    branches: list[Branch] = []
    then_fault = fault_of(lambda: branches.append(b.attempt(lambda: then_branch(b))))
    else_fault = fault_of(lambda: branches.append(b.attempt(lambda: else_branch(b))))
    if then_fault and else_fault:
        raise then_fault
    if fault := then_fault or else_fault:
        require_side(b, chosen, then_fault is None, fault)
        branches[0].scope.merge_into(b.scope)
        return list(branches[0].values)
    first, second = branches
    if any(map(differ_in_rank, first.values, second.values)):
        raise _DisagreementError(chosen, branches)
    return b.join(chosen, first, second)
