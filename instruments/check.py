"""Everything that can be said of a model without compiling it, and all its faults at once."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from onnx import NodeProto
from xdsl.dialects.builtin import ModuleOp

from ..analysis.generics import constant_tensors
from ..analysis.work import Work
from ..api.fallback.model import known_types, may_run_elsewhere, peer_runner
from ..api.fallback.partition import Part, partition
from ..api.fallback.support import FALLBACK_ADVICE, Refusal, refusals
from ..api.modules import open_with
from ..api.settings import Settings
from ..builder.builder import Builder
from ..dialects.ctrl import host_ops
from ..dialects.lin.concat import ConcatOp
from ..dialects.lin.ops import LoopNestOp
from ..dialects.locations import nodes_of
from ..dialects.module import argument_symbols, main_function, port_names
from ..dialects.onnx.ops import NodeOp
from ..dialects.sym.size import Size, substitute, symbols_of
from ..driver.garbage import paused_garbage_collection
from ..driver.pass_manager import run_pipeline
from ..driver.registry import find_target
from ..errors import Error, ModelError
from ..evaluator.faults import NeedsValuesError, NodeError
from ..evaluator.ports import Arguments
from ..frontend.bindings import Bindings
from ..frontend.model_file import ModelFile
from ..frontend.ordering import has_subgraphs, node_name, walk_nodes
from ..frontend.signature import UnrankedError, describe_declared
from ..frontend.surgery import ordered_nodes, weight_names
from ..ops import Graph
from ..processors import Gpu
from ..targets.cuda.passes.place_kernels import why_not_on_the_gpu


@dataclass(frozen=True)
class Fault:
    """`inputs` has the type of each of the node's inputs, and where that comes from."""

    reason: str
    node: str | None = None
    op: str | None = None
    inputs: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class PlacedPart:
    place: str
    nodes: list[str]


@dataclass
class Report:
    """`ops` counts the nodes of each op by where they run. `flops` may be a formula."""

    inputs: dict[str, str]
    outputs: dict[str, str]
    parameters: int
    parameter_bytes: int
    flops: int | str | None = None
    ops: dict[str, dict[str, int]] = field(default_factory=dict)
    parts: list[PlacedPart] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)


def check(model: ModelFile, settings: Settings) -> Report:
    """Check a model. As in a compile, a fault that comes only from the names of axes is none."""
    report = _check(model, settings, Bindings())
    if report.faults and not report.parts and FALLBACK_ADVICE not in report.notes:
        general = _check(model, settings, Bindings(general=True))
        if not general.faults:
            general.notes.append("It runs only if some axes that share a name differ.")
            return general
    return report


def _check(model: ModelFile, settings: Settings, bindings: Bindings) -> Report:
    graph = model.proto.graph
    weights = weight_names(model)
    processor = _processor_of(settings)
    tensors = model.tensor_types()
    report = Report(
        {v.name: describe_declared(v) for v in graph.input if v.name not in weights},
        {value.name: describe_declared(value) for value in graph.output},
        sum(math.prod(shape) for shape, _ in tensors),
        sum(math.prod(shape) * bits // 8 for shape, bits in tensors),
    )
    places: dict[str, str] | None = None
    nodes = list(walk_nodes(graph.node))
    refused = list[Refusal]()
    try:
        nodes = list(walk_nodes(ordered_nodes(model)))
        refused = refusals(model, settings)
        if settings.fallback:
            parts = partition(model, refused, settings.deny)
            report.parts = _placed_parts(parts, processor)
            report.faults = _faults_of_the_peer(model, parts, settings)
        if not report.parts:
            report.faults = list(map(_fault_of, refused))
        if not (refused and report.parts):  # else there are values that it cannot follow
            with paused_garbage_collection():
                module = open_with(model, settings, bindings)
                _infer(module, report)
                if not report.faults and not report.notes:
                    places = _lower(module, report, processor)
    except UnrankedError as error:
        report.notes.append(f"It is compiled at the first call, since {error}.")
    except ModelError as error:
        report.faults = report.faults or [Fault(str(error))]
    if not report.parts and may_run_elsewhere(model, refused, settings):
        report.notes.append(FALLBACK_ADVICE)
    foreign = (name for part in report.parts if part.place == "onnxruntime" for name in part.nodes)
    settled: dict[str | None, str] = dict.fromkeys(foreign, "onnxruntime")
    settled |= {fault.node: "refused" for fault in report.faults}
    counts = defaultdict[str, Counter[str]](Counter)
    for node in nodes:
        place = settled.get(node_name(node)) or _place_of(node, model, places, processor)
        counts[".".join(filter(None, [node.domain, node.op_type]))][place] += 1
    report.ops = {op: dict(counts[op]) for op in sorted(counts)}
    return report


def _processor_of(settings: Settings) -> str:
    """The place of an ordinary kernel."""
    return "gpu" if isinstance(find_target(settings.target).processor, Gpu) else "cpu"


def _placed_parts(parts: list[Part], ours: str) -> list[PlacedPart]:
    return [
        PlacedPart(
            ours if part.is_compiled else "onnxruntime",
            [node_name(node) for node in walk_nodes(part.nodes) if node.op_type != "Constant"],
        )
        for part in parts
    ]


def _faults_of_the_peer(model: ModelFile, parts: list[Part], settings: Settings) -> list[Fault]:
    """Have onnxruntime open its parts, as far as their types are known."""
    types = known_types(model, settings) if parts else {}
    faults = list[Fault]()
    for part in parts:
        if not part.is_compiled and types.keys() >= set(part.inputs):
            try:
                peer_runner(model, part, types, threads=1)
            except Error as error:
                faults.append(Fault(str(error)))
    return faults


def _fault_of(refusal: Refusal) -> Fault:
    if refusal.error is None:
        return Fault(refusal.reason, node_name(refusal.node), refusal.node.op_type)
    return _fault_in(refusal.error)


def _fault_in(error: NodeError) -> Fault:
    op_type = error.op.op_type if isinstance(error.op, NodeOp) else None
    return Fault(error.reason, next(iter(nodes_of(error.op)), None), op_type, error.inputs)


def _place_of(
    node: NodeProto, model: ModelFile, places: dict[str, str] | None, processor: str
) -> str:
    """Where a node runs. `places` has those that leave code behind, if the model got that far."""
    if has_subgraphs(node):
        return "host" if processor == "gpu" else processor
    if places is not None and not model.function_called_by(node):
        return places.get(node_name(node), "folded")
    return "folded" if node.op_type == "Constant" else processor


def _infer(module: ModuleOp, report: Report) -> None:
    """Add the types and the faults to the report. What follows a faulty node is not blamed."""
    main = main_function(module)
    b = Builder(emits=False)
    errors = list[NodeError]()
    arguments = Arguments(b, main.body.block).values
    report.inputs = dict(
        zip(port_names(main, "inputs", len(arguments)), map(repr, arguments), strict=True)
    )
    try:
        results = Graph(main.body.block, on_fault=errors.append)(b, *arguments)
        known = zip(report.outputs, results, strict=False)
        report.outputs |= {name: repr(value) for name, value in known if hasattr(value, "type")}
    except NodeError as error:
        errors.append(error)
    for error in errors:
        if isinstance(error, NeedsValuesError):
            names = ", ".join(map(repr, error.sources))
            report.notes.append(f"It is compiled at the first call, for each value of {names}.")
        elif not any(fault.node in nodes_of(error.op) for fault in report.faults):
            report.faults.append(_fault_in(error))
    report.notes = list(dict.fromkeys(report.notes))


def _lower(module: ModuleOp, report: Report, processor: str) -> dict[str, str]:
    """Where each node runs. A loop's body counts once, and sizes that depend on data as 0."""
    run_pipeline(module, "convert-onnx-to-linalg")
    main = main_function(module)
    ops = list(host_ops(main.body.block))
    constants = constant_tensors(ops)
    places = dict[str, str]()
    flops = 0
    for op in ops:
        if isinstance(op, LoopNestOp | ConcatOp) and constants.isdisjoint(op.results):
            if isinstance(op, LoopNestOp):
                flops += Work(op).flops
            is_on_the_host = processor == "gpu" and why_not_on_the_gpu(op)
            for name in nodes_of(op):
                if is_on_the_host:
                    places[name] = "host"
                else:
                    places.setdefault(name, processor)
    open_sizes = argument_symbols(main.body.block.arg_types)
    total: Size = substitute(flops, dict.fromkeys(symbols_of(flops).difference(open_sizes), 0))
    report.flops = total if isinstance(total, int) else str(total)
    return places
