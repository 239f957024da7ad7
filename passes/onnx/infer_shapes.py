"""Gives every ONNX node its result types, and folds the small tensors whose elements are known.

Needs the `onnx` dialect with typed arguments. Types stay unknown after an op that has no
definition, and where they depend on the branch taken. A node `binds` the sizes that depend on data.
The run-time checks of a folded node stay behind as `sym.check`. A type that the text gives already
must agree with the inferred one.

    %s = onnx.Shape(%x)                 %s = sym.constant i64 [n, 6] : !sym.tensor<[2], i64>
    %y = onnx.Reshape(%z, %s)     ->    %y = onnx.Reshape(%z, %s) : !sym.tensor<[n, 6], f32>
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, Block, Operation

from ...builder.builder import Builder
from ...builder.tensor import Tensor
from ...dialects.attributes import inherit_attributes
from ...dialects.levels import Level
from ...dialects.locations import OpError
from ...dialects.module import argument_symbols, strings
from ...dialects.onnx.ops import UNKNOWN, NodeOp
from ...dialects.rewriting import erase, insert_before, remove_dead_ops, retype
from ...dialects.sym.constants import Elements, ElementsAttr
from ...dialects.sym.ops import CheckOp, ConstantOp, mentioned_symbols
from ...dialects.sym.size import substitute
from ...dialects.sym.types import TensorType
from ...evaluator.faults import subject
from ...evaluator.paths import Evaluation
from ...evaluator.ports import Arguments
from ...ops import Graph
from ...processors import Processor
from ..base import FunctionPass


@dataclass(frozen=True)
class InferShapes(FunctionPass):
    """Infer symbolic shapes, and fold small tensors such as Shape-Gather-Concat chains."""

    name = "infer-shapes"
    level = Level.ONNX

    def rewrite(self, block: Block, processor: Processor) -> None:
        b = Builder(emits=False)
        Graph(block)(b, *Arguments(b, block).values)
        evaluations: dict[Operation, list[Evaluation]] = defaultdict(list)
        for evaluation in b.scope.evaluations:
            evaluations[evaluation.node].append(evaluation)
        inputs = set(argument_symbols(block.arg_types))
        _annotate(block, evaluations, inputs, inputs)
        remove_dead_ops(block)


def _annotate(
    block: Block, evaluations: dict[Operation, list[Evaluation]], inputs: set[str], bound: set[str]
) -> None:
    """Fold or type each node. `bound` are the symbols that are bound around the block."""
    bound = set(bound)
    for node in [op for op in block.ops if isinstance(op, NodeOp)]:
        for region in node.regions:
            _annotate(region.block, evaluations, inputs, bound)
        # A node that ran on several paths has no one type.
        evaluation = evaluations[node][0] if len(evaluations[node]) == 1 else None
        if evaluation:
            _refuse_wrong_types(evaluation, inputs)
        if evaluation and (replacement := _folded(evaluation, inputs)):
            _replace(node, replacement)
            continue
        for position, result in enumerate(node.results):
            retype(result, evaluation.outputs[position].type if evaluation else UNKNOWN)
        node.properties.pop("binds", None)
        if new := sorted(mentioned_symbols(node) - bound):
            node.properties["binds"] = strings(new)
            bound.update(new)


def _refuse_wrong_types(evaluation: Evaluation, inputs: set[str]) -> None:
    for position, written in enumerate(evaluation.node.result_types):
        inferred = evaluation.outputs[position].type
        if _contradicts(written, inferred, inputs):
            reason = f"result {position} is {inferred}, not {written}; correct it or leave it out"
            raise OpError(evaluation.node, f"{subject(evaluation.node)}: {reason}")


def _contradicts(written: Attribute, inferred: Attribute, inputs: set[str]) -> bool:
    """The names of sizes that come from data are free, and so is the form of an expression."""
    if written in (UNKNOWN, inferred):
        return False
    if not isinstance(written, TensorType) or not isinstance(inferred, TensorType):
        return type(written) is not type(inferred)
    if (written.dtype, len(written.shape)) != (inferred.dtype, len(inferred.shape)):
        return True
    sample = {name: 1009 + 64 * number for number, name in enumerate(sorted(inputs))}
    gaps = (substitute(a - b, sample) for a, b in zip(written.shape, inferred.shape, strict=True))
    return written.layout != inferred.layout or any(isinstance(gap, int) and gap for gap in gaps)


def _replace(node: NodeOp, replacement: Sequence[Operation]) -> None:
    for op in replacement:
        inherit_attributes(insert_before(node, op), node)
    constants = [op.result for op in replacement if isinstance(op, ConstantOp)]
    for result, constant in zip(node.results, constants, strict=True):
        result.replace_all_uses_with(constant)
    erase(node)


def _folded(evaluation: Evaluation, inputs: set[str]) -> Sequence[Operation]:
    """The node's checks and then its results, if they are all in terms of the inputs' sizes."""
    if evaluation.node.regions or not all(isinstance(op, CheckOp) for op in evaluation.ops):
        return ()
    ops = list(evaluation.ops)
    for output in evaluation.outputs:
        if not isinstance(output, Tensor) or output.known is None:
            return ()
        ops.append(ConstantOp.of(ElementsAttr(Elements(output.known, output.dtype)), output.type))
    return ops if all(mentioned_symbols(op) <= inputs for op in ops) else ()
