"""Runs the definitions of a block's nodes, one after another, on a builder."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import NoneType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..dialects.locations import OpError
from ..dialects.module import port_names
from ..dialects.onnx.attributes import TensorAttr
from ..dialects.onnx.ops import CustomOp, NodeOp, NoneOp
from ..dialects.sym.ops import CheckOp, ConstantOp, escape_message
from ..dialects.sym.size import Size, minimum
from ..dialects.sym.types import tensor_type
from ..errors import InternalError, ModelError, describe_failure
from ..frontend.functions import expand_schema_function, has_schema_function
from .arguments import check_arguments
from .builder import Builder
from .compounds import unwrapped
from .control import Branch, Compound, RanksDifferError
from .faults import NeedsValuesError, NodeError, subject
from .registry import DEFINITIONS, users_file
from .tensor import StructureError, Tensor

# How many Ifs in a row may each get their own copy of the nodes after them.
MAX_DUPLICATIONS = 6
# All other ops get what an optional holds.
TAKE_OPTIONALS = ("Identity", "Loop", "OptionalHasElement")
# What follows a node that has no definition.
UNKNOWN: Any = object()

Values = ChainMap[SSAValue, Any]


@dataclass
class Visit:
    """One run of a node's definition, with the checks that it made."""

    node: NodeOp
    outputs: Sequence[Any]
    ops: Sequence[Operation]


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
    ) -> None:
        """With `on_fault`, a faulty node is reported to it, and its results are unknown."""
        self._on_fault = on_fault
        self._block, self._ops = block, list(block.ops)
        self._outer = Values() if outer is None else outer
        self._own_nodes = own_nodes  # false for the function body of a standard op
        self.output_count = len(self._ops[-1].operands)

    def __call__(self, b: Builder, *inputs: Any) -> list[Any]:
        if len(inputs) != len(self._block.args):
            raise ModelError(f"a subgraph takes {len(self._block.args)} inputs, not {len(inputs)}")
        values = self._outer.new_child(dict(zip(self._block.args, inputs, strict=True)))
        return self._run(b, values, 0, MAX_DUPLICATIONS)

    def _run(self, b: Builder, values: Values, start: int, duplications: int) -> list[Any]:
        for position in range(start, len(self._ops) - 1):
            op = self._ops[position]
            if isinstance(op, ConstantOp):
                values[op.result] = constant = b.from_attribute(op.value, tensor_type(op.result))
                constant.name = op.result.name_hint
            elif isinstance(op, NoneOp):
                values[op.result] = None
            elif isinstance(op, CheckOp):
                b.scope.add(op.clone())
            elif not isinstance(op, NodeOp):
                raise OpError(op, f"'{op.name}' cannot be mixed with ops of the onnx dialect")
            elif _is_unknown(op, values):
                values.update(dict.fromkeys(op.results, UNKNOWN))
            else:
                try:
                    self._run_node(b, op, values)
                except _DisagreementError as fork:
                    return self._run_both(b, op, values, position, fork, duplications)
                except NodeError as error:
                    if self._on_fault is None or start:  # else the other branch of an If may fit
                        raise
                    self._on_fault(error)
                    values.update(dict.fromkeys(op.results, UNKNOWN))
        return [values[operand] for operand in self._ops[-1].operands]

    def _run_node(self, b: Builder, node: NodeOp, values: Values) -> None:
        inputs, first_op = [values[operand] for operand in node.operands], len(b.scope.ops)
        with self._defining(b, node, values):
            if node.op_type not in TAKE_OPTIONALS:
                inputs = [unwrapped(b, x) for x in inputs]
            node.verify_inputs([NoneType() if x is None else x.type for x in inputs])
            outputs = self._define(b, node, inputs, values)
            outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
            outputs = outputs[: len(node.results)]
            if len(outputs) < len(node.results) or not all(
                isinstance(y, Tensor | Compound) for y in outputs
            ):
                raise ModelError(f"the op's definition must return {len(node.results)} tensor(s)")
            for result, output in zip(node.results, outputs, strict=True):
                values[result] = output
                if isinstance(output, Tensor) and output.known is None and b.emits:
                    output.value.name_hint = output.value.name_hint or result.name_hint
        b.scope.visits.append(Visit(node, outputs, b.scope.ops[first_op:]))

    def _define(self, b: Builder, node: NodeOp, inputs: list[Any], values: Values) -> Any:
        if node.key not in DEFINITIONS and node.key != ("", "If"):
            body = expand_schema_function(node, [None if x is None else x.type for x in inputs])
            return Graph(body, own_nodes=False)(
                b, *inputs, *[None] * (len(body.args) - len(inputs))
            )
        attributes: dict[str, Any] = {
            name: b.from_attribute(value.value, value.type)
            if isinstance(value, TensorAttr)
            else value
            for name, value in node.attribute_values().items()
        }
        for name, region in zip(node.graph_names, node.regions, strict=True):
            attributes[name] = Graph(region.block, values, self._own_nodes)
        definition = DEFINITIONS.get(node.key, _if)
        check_arguments(definition, inputs, attributes, types=isinstance(node, CustomOp))
        return definition(b, *inputs, **attributes)

    def _run_both(
        self,
        b: Builder,
        node: NodeOp,
        values: Values,
        position: int,
        fork: _DisagreementError,
        duplications: int,
    ) -> list[Any]:
        """The branches of an If differ in rank, so try the rest of the graph after each."""

        def rest(branch: Branch) -> Branch:
            with b.inside(branch.scope):
                own = values.new_child(dict(zip(node.results, branch.values, strict=False)))
                return Branch(
                    branch.scope,
                    self._run(
                        b, own, position + 1, duplications - 1 if survivors else duplications
                    ),
                )

        survivors: list[Branch | ModelError] = []
        for branch in fork.branches:
            survivors.append(_or_error(rest, branch))
        with self._defining(b, node, values):
            if duplications <= 0 and not any(isinstance(side, ModelError) for side in survivors):
                raise ModelError("too many Ifs in a row have branches that differ in rank")
            return _settle(b, fork.condition, *survivors)

    @contextmanager
    def _defining(self, b: Builder, node: NodeOp, values: Values) -> Iterator[None]:
        """Make `node` the builder's subject, and add it to the errors that are raised inside."""
        outer = b.subject, b.location, b.output_count
        b.output_count = len(node.results)
        if self._own_nodes:
            b.subject, b.location = subject(node), node.location
        try:
            yield
        except (ModelError, VerifyException) as error:
            if not self._own_nodes or isinstance(error, OpError):
                raise
            if isinstance(error, StructureError) and (names := _sources(node, error, values)):
                raise NeedsValuesError(node, str(error), values, names) from None
            raise NodeError(node, str(error), values) from None
        except Exception as error:
            if (
                isinstance(error, _DisagreementError | InternalError | MemoryError)
                or not self._own_nodes
            ):
                raise
            if (path := users_file(node.key)) is None:
                raise InternalError(f"{b.subject}: {type(error).__name__}: {error}") from error
            failure = describe_failure(error, path)
            raise NodeError(node, f"its definition failed at {failure}", values) from error
        finally:
            b.subject, b.location, b.output_count = outer


def is_defined(node: NodeOp) -> bool:
    return node.key in DEFINITIONS or node.key == ("", "If") or has_schema_function(node)


def _is_unknown(node: NodeOp, values: Values) -> bool:
    return any(
        (isinstance(op, NodeOp) and not is_defined(op))
        or any(values.get(operand) is UNKNOWN for operand in op.operands)
        for op in node.walk()
    )


def _sources(node: NodeOp, error: StructureError, values: Values) -> list[str]:
    """The inputs that a structural operand is computed from, if they are all small."""
    direct = [operand for operand in node.operands if values[operand] is error.tensor]
    pending = direct or [
        x for x in node.operands[1:] if _is_small(values[x]) and not values[x].dtype.is_float
    ]
    seen, arguments = set[SSAValue](), set[str]()
    while pending:
        value, tensor = pending[-1], values.get(pending.pop())
        if (
            value in seen
            or tensor is None
            or (isinstance(tensor, Tensor) and tensor.known is not None)
        ):
            continue
        seen.add(value)
        if isinstance(value.owner, Operation):
            pending += [operand for op in value.owner.walk() for operand in op.operands]
        elif _is_small(tensor) and isinstance(function := value.owner.parent_op(), FuncOp):
            arguments.add(
                port_names(function, "inputs", len(function.args))[function.args.index(value)]
            )
        else:
            return []
    return sorted(arguments)


def _is_small(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.rank <= 1 or value.shape == (1,) * value.rank)


class _DisagreementError(Exception):
    def __init__(self, condition: Size, branches: Sequence[Branch]) -> None:
        self.condition, self.branches = condition, branches


def _if(b: Builder, condition: Tensor, *, then_branch: Graph, else_branch: Graph) -> list[Any]:
    """Defined here, as it may need the nodes that follow it."""
    chosen = b.size_from(condition.item)
    if isinstance(chosen, int):
        return (then_branch if chosen else else_branch)(b)
    sides = [
        _or_error(b.attempt, lambda graph=graph: graph(b)) for graph in (then_branch, else_branch)
    ]
    try:
        return _settle(b, chosen, *sides)
    except RanksDifferError:
        if all(isinstance(side, Branch) for side in sides):
            raise _DisagreementError(
                chosen, [side for side in sides if isinstance(side, Branch)]
            ) from None
        raise


def _or_error(function: Any, argument: Any) -> Branch | ModelError:
    try:
        return function(argument)
    except (NeedsValuesError, StructureError):
        raise
    except ModelError as error:
        return error


def _settle(
    b: Builder, condition: Size, first: Branch | ModelError, second: Branch | ModelError
) -> list[Any]:
    """Join two branches. One that can never run correctly becomes a check that it is not taken."""
    if isinstance(first, Branch) and isinstance(second, Branch):
        return b.join(condition, first, second)
    if isinstance(second, Branch):
        valid, fault, taken = second, first, 0
    elif isinstance(first, Branch):
        valid, fault, taken = first, second, 1
    else:
        raise first
    reason = escape_message(" ".join(str(fault).split()))
    b.require_equal(
        minimum(condition, 1), taken, f"these inputs take a branch that cannot run: {reason}"
    )
    valid.scope.merge_into(b.scope)
    return list(valid.values)
