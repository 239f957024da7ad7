"""Imports a model into the `onnx` dialect. Only the types of the inputs are taken on trust."""

from __future__ import annotations

import math
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap, zip_longest
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto
from onnx.defs import ONNX_ML_DOMAIN
from xdsl.dialects.builtin import LocationAttr, ModuleOp, NoneType, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from .. import dtypes
from ..dialects.levels import Level
from ..dialects.locations import locate
from ..dialects.module import MAIN, declare, new_function, strings
from ..dialects.onnx.attributes import TensorAttr, to_attribute
from ..dialects.onnx.ops import STANDARD_OPS, UNKNOWN, CustomOp, NoneOp, YieldOp
from ..dialects.onnx.opsets import NEWEST_OPSET, NEWEST_OPSETS
from ..dialects.sym.constants import MAX_INLINE_ELEMENTS, Elements, ElementsAttr, StoreAttr
from ..dialects.sym.ops import ConstantOp
from ..dialects.sym.types import TensorType
from ..errors import ModelError
from .bindings import Bindings
from .finite import comes_from_finite_constants
from .model_file import ModelFile
from .ordering import domain_of, needed_nodes, node_name
from .signature import Dims, InputTypes, Shapes, declared_type
from .tensors import TensorSource, data_files, describe, has_strings, read_array
from .upgrades import OLDEST_OPSET, Node, upgrade

MAX_CALL_DEPTH = 64
_OWN_DOMAIN = "stepwell"
# A constant of strings is a node of this domain and type, since no tensor of the IR holds any.
STRINGS_NODE = (_OWN_DOMAIN, "Strings")
# The inputs that may hold a zero point for each channel.
_ZERO_POINTS = {
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], (2,)),
    **dict.fromkeys(["ConvInteger", "MatMulInteger"], (2, 3)),
    **dict.fromkeys(["QLinearConv", "QLinearMatMul"], (2, 5)),
}


def import_model(
    model: ModelFile,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    bindings: Bindings | None = None,
) -> ModuleOp:
    graph = model.proto.graph
    bindings = bindings or Bindings()
    types = InputTypes(graph, dims or {}, shapes or {}, bindings)
    inputs = types.inputs
    block = Block(arg_types=map(types.type_of, inputs))
    importer = _Importer(model, block, _opsets_of(model.proto, model.label, {}), ChainMap())
    try:
        results = importer.import_graph(graph, [value.name for value in inputs], bindings.values)
    except RecursionError:
        raise ModelError(
            f"{model.label} nests functions more than {MAX_CALL_DEPTH} deep, or one calls itself"
        ) from None
    function = new_function(MAIN, block, results)
    function.attributes["inputs"] = strings(value.name for value in inputs)
    function.attributes["outputs"] = strings(value.name for value in graph.output)
    module = ModuleOp([function])
    declare(module, Level.ONNX)
    if any(_is_stored(op) for op in module.walk()):
        module.attributes[StoreAttr.KEY] = StoreAttr(model)
    return module


@dataclass
class Survey:
    """As much of a graph as can be imported. What cannot has the unknown type."""

    module: ModuleOp
    block: Block
    faults: list[tuple[NodeProto, str]] = field(default_factory=list)
    nodes: dict[Operation, NodeProto] = field(default_factory=dict)
    names: dict[SSAValue, str] = field(default_factory=dict)


def survey_model(model: ModelFile, dims: Dims, shapes: Shapes, bindings: Bindings) -> Survey:
    graph = model.proto.graph
    types = InputTypes(graph, dims, shapes, bindings)
    survey = Survey(ModuleOp([], {StoreAttr.KEY: StoreAttr(model)}), Block())
    for position, value in enumerate(types.inputs):
        try:
            survey.block.insert_arg(types.type_of(value), position)
        except ModelError:
            survey.block.insert_arg(UNKNOWN, position)
    importer = _Importer(model, survey.block, _opsets_of(model.proto, model.label, {}), ChainMap())
    names = [value.name for value in types.inputs]
    importer.survey(graph, names, survey)
    function = new_function(MAIN, survey.block, [])
    function.attributes["inputs"] = strings(names)
    survey.module.body.block.add_op(function)
    return survey


def import_function(function: FunctionProto, call: NodeProto) -> Block:
    """The body of a standard op's function, with the attributes of a call. It has no weights."""
    block = Block(arg_types=[UNKNOWN] * len(function.input))
    importer = _Importer(None, block, NEWEST_OPSETS, ChainMap())
    results = importer.inline(function, call, block.args)
    block.add_op(YieldOp.create(operands=results))
    return block


@dataclass(frozen=True)
class _Caller:
    """The call whose function is being inlined."""

    prefix: str = ""
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    depth: int = 0


class _Importer:
    """Fills one block from one graph."""

    def __init__(
        self,
        model: ModelFile | None,
        block: Block,
        opsets: Mapping[str, int],
        outer: ChainMap[str, Any],
        caller: _Caller | None = None,
    ) -> None:
        self._model = model
        self._files = model.files if model else None
        self._block = block
        self._opsets = opsets
        self._caller = caller or _Caller()
        # Initializers and Constant nodes stay as they are until a node uses them.
        self._scope = outer.new_child()
        self._none: SSAValue | None = None

    def import_graph(
        self,
        graph: GraphProto,
        arguments: Sequence[str],
        values: Mapping[str, np.ndarray] | None = None,
    ) -> list[SSAValue]:
        self._scope.update(_initializers(graph))
        for name, argument in zip(arguments, self._block.args, strict=True):
            self._define(name, argument)
        for name, value in (values or {}).items():
            self._define(name, self._operand(value))
        return self._import_nodes(graph.node, [value.name for value in graph.output])

    def survey(self, graph: GraphProto, arguments: Sequence[str], survey: Survey) -> None:
        """Like `import_graph`, but a faulty node is noted, and becomes an undefined one."""
        self._scope.update(_initializers(graph))
        self._scope.update(zip(arguments, self._block.args, strict=True))
        for node in needed_nodes(graph.node, [value.name for value in graph.output], self._scope):
            before = self._block.last_op
            try:
                self._import_node(node)
            except (ModelError, RecursionError) as error:
                survey.faults.append((node, str(error)))
                refused = Node("Refused", [], {}, _OWN_DOMAIN, len(node.output))
                results = self._add_node(refused, {}, locate([])).results
                self._scope.update(zip(node.output, results, strict=True))
            op = self._block.last_op
            while op is not None and op is not before:
                survey.nodes[op] = node
                op = op.prev_op
        named = self._scope.items()
        survey.names = {value: name for name, value in named if isinstance(value, SSAValue)}

    def inline(
        self, function: FunctionProto, call: NodeProto, inputs: Sequence[SSAValue | None]
    ) -> list[SSAValue]:
        if self._caller.depth >= MAX_CALL_DEPTH:
            raise RecursionError
        attributes = {a.name: a for a in function.attribute_proto} | self._attributes_of(call)
        caller = _Caller(f"{self._name_of(call)}/", attributes, self._caller.depth + 1)
        opsets = _opsets_of(function, f"function '{function.name}'", self._opsets)
        callee = _Importer(self._model, self._block, opsets, ChainMap(), caller)
        callee._scope.update(zip_longest(function.input, inputs[: len(function.input)]))
        return callee._import_nodes(function.node, function.output[: len(_trimmed(call.output))])

    def _name_of(self, node: NodeProto) -> str:
        return self._caller.prefix + node_name(node)

    def _attributes_of(self, node: NodeProto) -> dict[str, AttributeProto]:
        """A node's attributes. A reference to one that the caller left out is left out, too."""
        attributes: dict[str, AttributeProto] = {}
        for attribute in node.attribute:
            if not attribute.ref_attr_name:
                attributes[attribute.name] = attribute
            elif attribute.ref_attr_name in self._caller.attributes:
                attributes[attribute.name] = self._caller.attributes[attribute.ref_attr_name]
        return attributes

    def _inputs_of(self, node: NodeProto) -> list[SSAValue | None]:
        zero_points = () if domain_of(node) else _ZERO_POINTS.get(node.op_type, ())
        inputs: list[SSAValue | None] = []
        for position, name in enumerate(_trimmed(node.input)):
            if not name:
                inputs.append(None)
            elif position in zero_points:
                inputs.append(self._zero_point(name))
            else:
                inputs.append(self._value(name))
        return inputs

    def _import_nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[SSAValue]:
        for node in needed_nodes(nodes, outputs, self._scope):
            try:
                self._import_node(node)
            except ModelError as error:
                raise ModelError(f"node '{node_name(node)}' ({node.op_type}): {error}") from None
        return [self._operand(self._value(name)) for name in outputs]

    def _import_node(self, proto: NodeProto) -> None:
        domain = domain_of(proto)
        attributes = self._attributes_of(proto)
        if (domain, proto.op_type) == ("", "Constant"):
            if len(attributes) != 1 or len(proto.output) != 1:
                raise ModelError("a Constant needs one attribute and one output")
            [self._scope[proto.output[0]]] = attributes.values()
            return
        inputs = self._inputs_of(proto)
        if self._model and (function := self._model.function_called_by(proto)):
            results = self.inline(function, proto, inputs)
            for name, result in zip(proto.output, results, strict=False):
                self._define(name, result)
            return
        if (domain, proto.op_type) == (ONNX_ML_DOMAIN, "LabelEncoder"):
            attributes = dict(starmap(_as_plain_strings, attributes.items()))
        graphs = {name: a.g for name, a in attributes.items() if a.HasField("g")}
        plain = {name: self._attribute(a) for name, a in attributes.items() if name not in graphs}
        outputs = _trimmed(proto.output)
        node = Node(proto.op_type, inputs, plain, domain, len(outputs))
        if domain:
            _require_known_opset(domain, self._opsets)
        else:
            upgrade(node, self._opsets[""])
        if self._model and (domain, node.op_type) == ("", "ConvTranspose"):
            if not comes_from_finite_constants(node.input(1), self._model):
                node.attributes["unchecked_weights"] = 1
        op = self._add_node(node, graphs, locate([self._name_of(proto)]))
        for name, result in zip(outputs, op.results, strict=True):
            self._define(name, result)

    def _add_node(
        self, node: Node, graphs: Mapping[str, GraphProto], location: LocationAttr
    ) -> Operation:
        op_type = CustomOp if node.domain else STANDARD_OPS.get(node.op_type, CustomOp)
        if missing := set(op_type.GRAPH_NAMES) - set(graphs):
            raise ModelError(f"attribute '{min(missing)}' is missing")
        if op_type is STANDARD_OPS["Loop"]:  # its schema counts the two that may be left out
            node.inputs += [None] * (2 - len(node.inputs))
        graph_names = sorted(graphs) if op_type is CustomOp else op_type.GRAPH_NAMES
        operands = [
            self._add_node(value, {}, location).results[0]
            if isinstance(value, Node)
            else self._operand(value)
            for value in node.inputs
        ]
        op = op_type.create(
            operands=operands,
            result_types=[UNKNOWN] * node.output_count,
            attributes={name: to_attribute(value) for name, value in node.attributes.items()},
            regions=[self._subgraph(graphs[name]) for name in graph_names],
            location=location,
        )
        if op_type is CustomOp:
            op.properties.update(
                domain=StringAttr(node.domain),
                type=StringAttr(node.op_type),
                subgraphs=strings(graph_names),
            )
        self._block.add_op(op)
        return op

    def _subgraph(self, graph: GraphProto) -> Region:
        block = Block(arg_types=[UNKNOWN] * len(graph.input))
        importer = _Importer(self._model, block, self._opsets, self._scope, self._caller)
        results = importer.import_graph(graph, [value.name for value in graph.input])
        block.add_op(YieldOp.create(operands=results))
        return Region(block)

    def _define(self, name: str, value: SSAValue) -> SSAValue:
        if name:
            self._scope[name] = value
            value.name_hint = _hint(name)
        return value

    def _value(self, name: str) -> SSAValue | None:
        source = self._scope[name]
        if source is None or isinstance(source, SSAValue):
            return source
        if has_strings(source):
            return self._define(name, self._strings(read_array(source, name, self._files), name))
        tensor = self._tensor(source, name)
        return self._define(name, self._add(ConstantOp.of(tensor.value, tensor.type)))

    def _strings(self, array: np.ndarray, name: str) -> SSAValue:
        domain, op_type = STRINGS_NODE
        attributes = {"values": array.ravel().tolist(), "shape": list(array.shape)}
        node = Node(op_type, [], attributes, domain, 1)
        return self._add_node(node, {}, locate([name])).results[0]

    def _zero_point(self, name: str) -> SSAValue | None:
        """Make one zero point of a vector of equal ones, as passes cannot see into weights."""
        source = self._scope[name]
        if isinstance(source, TensorSource) and len(describe(source, name)[0]) == 1:
            points = read_array(source, name, self._files)
            if points.size > 1 and points.dtype.kind in "iu" and (points == points[0]).all():
                return self._operand(np.asarray(points[0]))
        return self._value(name)

    def _operand(self, value: np.ndarray | SSAValue | None) -> SSAValue:
        if isinstance(value, np.ndarray) and value.dtype == object:
            return self._strings(value, "a constant")
        if isinstance(value, np.ndarray):
            dtype = dtypes.BY_NUMPY_NAME[value.dtype.name]
            elements = ElementsAttr(Elements.of(value, dtype))
            return self._add(ConstantOp.of(elements, TensorType.of(value.shape, dtype)))
        if value is None:
            self._none = self._none or self._add(NoneOp.create(result_types=[NoneType()]))
            return self._none
        return value

    def _tensor(self, source: TensorSource, name: str) -> TensorAttr:
        shape, dtype = describe(source, name)
        if self._model and math.prod(shape) > MAX_INLINE_ELEMENTS:
            data_files(source, name, self._files)  # a missing file is reported at once
            value = StringAttr(self._model.name_of(source))
        else:
            value = ElementsAttr(Elements.of(read_array(source, name, self._files), dtype))
        return TensorAttr(value, TensorType.of(shape, dtype))

    def _attribute(self, attribute: AttributeProto) -> Any:
        if attribute.HasField("t") or attribute.HasField("sparse_tensor"):
            return self._tensor(attribute, attribute.name)
        if attribute.HasField("tp"):
            return declared_type(attribute.tp, f"attribute '{attribute.name}'", {})
        try:
            return _plain(onnx.helper.get_attribute_value(attribute))
        except (ValueError, TypeError):
            raise ModelError(f"attribute '{attribute.name}' has an unsupported type") from None

    def _add(self, op: Operation) -> SSAValue:
        self._block.add_op(op)
        return op.results[0]


def _as_plain_strings(name: str, attribute: AttributeProto) -> tuple[str, AttributeProto]:
    """A tensor of strings among LabelEncoder's attributes, as the attribute that says the same."""
    if not name.endswith("_tensor") or not has_strings(attribute):
        return name, attribute
    strings = attribute.t.string_data
    if name == "default_tensor" and len(strings) == 1:
        return "default_string", AttributeProto(type=AttributeProto.STRING, s=strings[0])
    listed = AttributeProto(type=AttributeProto.STRINGS, strings=strings)
    return name.replace("_tensor", "_strings"), listed


def _plain(value: Any) -> Any:
    if isinstance(value, list):  # whose items have one type
        return value if value and isinstance(value[0], int | float) else list(map(_plain, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if not isinstance(value, int | float):
        raise TypeError
    return value


def _initializers(graph: GraphProto) -> Mapping[str, TensorSource]:
    sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
    return {**{tensor.name: tensor for tensor in graph.initializer}, **sparse}


def _opsets_of(
    owner: ModelProto | FunctionProto, label: str, outer: Mapping[str, int]
) -> dict[str, int]:
    """The version of each domain. A function has its caller's where it names none."""
    opsets = {"": NEWEST_OPSET, **outer}
    for entry in sorted(owner.opset_import, key=lambda entry: entry.version):
        opsets[domain_of(entry)] = entry.version
    if not OLDEST_OPSET <= opsets[""] <= NEWEST_OPSET:
        raise ModelError(
            f"{label} has opset {opsets['']}; {OLDEST_OPSET} to {NEWEST_OPSET} are supported"
        )
    return opsets


def _require_known_opset(domain: str, opsets: Mapping[str, int]) -> None:
    """Check the version of a domain that a node uses. Exporters also list unused domains."""
    newest = NEWEST_OPSETS.get(domain)
    if newest is not None and opsets.get(domain, newest) > newest:
        raise ModelError(
            f"the model has opset {opsets[domain]} of {domain}; the newest supported is {newest}"
        )


def _trimmed(names: Sequence[str]) -> list[str]:
    """Without the optional entries that are left out at the end."""
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _hint(name: str) -> str | None:
    """A readable name for the value in the text. Nothing depends on it."""
    hint = re.sub(r"[^A-Za-z0-9_.]+", ".", name.removesuffix("_output_0"))[-48:]
    return re.sub(r"_(?=\d)", "", hint).lstrip("0123456789._") or None


def _is_stored(op: Operation) -> bool:
    values = [op.value] if isinstance(op, ConstantOp) else []
    values += [a.value for a in op.attributes.values() if isinstance(a, TensorAttr)]
    return any(isinstance(value, StringAttr) for value in values)
