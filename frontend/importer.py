"""Imports a model into the `onnx` dialect. Only the types of the inputs are taken on trust."""

from __future__ import annotations

import math
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, NodeProto
from xdsl.dialects.builtin import ModuleOp, NoneType, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from .. import dtypes
from ..dialects.locations import locate
from ..dialects.module import MAIN, new_function, strings
from ..dialects.onnx.attributes import TensorAttr, to_attribute
from ..dialects.onnx.ops import STANDARD_OPS, UNKNOWN, CustomOp, NoneOp, YieldOp
from ..dialects.sym.constants import MAX_INLINE_ELEMENTS, Elements, ElementsAttr, StoreAttr
from ..dialects.sym.ops import ConstantOp
from ..dialects.sym.types import TensorType
from ..errors import ModelError
from .model_file import ModelFile
from .ordering import needed_nodes, node_name
from .signature import Dims, InputTypes, Shapes
from .tensors import TensorSource, describe, external_path, read_array
from .upgrades import OLDEST_OPSET, LikeFirstInput, Node, upgrade


def import_model(
    model: ModelFile, dims: Dims | None = None, shapes: Shapes | None = None
) -> ModuleOp:
    graph = model.proto.graph
    initializers = _initializers(graph)
    inputs = [value for value in graph.input if value.name not in initializers]
    types = InputTypes(inputs, dims or {}, shapes or {})
    block = Block(arg_types=map(types.type_of, inputs))
    importer = _Importer(model, block, _default_opset(model), ChainMap())
    results = importer.import_graph(graph, [value.name for value in inputs])
    function = new_function(MAIN, block, results)
    function.attributes["inputs"] = strings(value.name for value in inputs)
    function.attributes["outputs"] = strings(value.name for value in graph.output)
    module = ModuleOp([function])
    if any(_is_stored(op) for op in module.walk()):
        module.attributes[StoreAttr.KEY] = StoreAttr(model)
    return module


class _Importer:
    """Fills one block from one graph."""

    def __init__(
        self, model: ModelFile, block: Block, opset: int, outer: ChainMap[str, Any]
    ) -> None:
        self._model, self._block, self._opset = model, block, opset
        # Initializers and Constant nodes stay as they are until a node uses them.
        self._scope = outer.new_child()
        self._none: SSAValue | None = None

    def import_graph(self, graph: GraphProto, arguments: Sequence[str]) -> list[SSAValue]:
        self._scope.update(_initializers(graph))
        for name, argument in zip(arguments, self._block.args, strict=True):
            self._define(name, argument)
        outputs = [value.name for value in graph.output]
        for node in needed_nodes(graph.node, outputs, self._scope):
            try:
                self._import_node(node)
            except ModelError as error:
                raise ModelError(f"node '{node_name(node)}' ({node.op_type}): {error}") from None
        return [self._value(name) for name in outputs]

    def _import_node(self, proto: NodeProto) -> None:
        domain = "" if proto.domain == "ai.onnx" else proto.domain
        if (domain, proto.op_type) == ("", "Constant"):
            if len(proto.attribute) != 1 or len(proto.output) != 1:
                raise ModelError("a Constant needs one attribute and one output")
            self._scope[proto.output[0]] = proto.attribute[0]
            return
        graphs = {a.name: a.g for a in proto.attribute if a.HasField("g")}
        node = Node(
            proto.op_type,
            [self._value(name) if name else None for name in _trimmed(proto.input)],
            {a.name: self._attribute(a) for a in proto.attribute if a.name not in graphs},
        )
        if not domain:
            upgrade(node, self._opset)
        op_type = CustomOp if domain else STANDARD_OPS.get(node.op_type, CustomOp)
        if missing := set(op_type.GRAPH_NAMES) - set(graphs):
            raise ModelError(f"attribute '{min(missing)}' is missing")
        outputs = _trimmed(proto.output)
        op = op_type.create(
            operands=[self._operand(value, node.inputs[0]) for value in node.inputs],
            result_types=[UNKNOWN] * len(outputs),
            attributes={name: to_attribute(value) for name, value in node.attributes.items()},
            regions=[self._subgraph(graphs[name]) for name in op_type.GRAPH_NAMES],
            location=locate([node_name(proto)]),
        )
        if op_type is CustomOp:
            op.properties.update(domain=StringAttr(domain), type=StringAttr(node.op_type))
        self._block.add_op(op)
        for name, result in zip(outputs, op.results, strict=True):
            self._define(name, result)

    def _subgraph(self, graph: GraphProto) -> Region:
        block = Block(arg_types=[UNKNOWN] * len(graph.input))
        importer = _Importer(self._model, block, self._opset, self._scope)
        results = importer.import_graph(graph, [value.name for value in graph.input])
        block.add_op(YieldOp.create(operands=results))
        return Region(block)

    def _define(self, name: str, value: SSAValue) -> SSAValue:
        if name:
            self._scope[name] = value
            value.name_hint = _hint(name)
        return value

    def _value(self, name: str) -> SSAValue:
        found = self._scope[name]
        if isinstance(found, SSAValue):
            return found
        tensor = self._tensor(found, name)
        return self._define(name, self._add(ConstantOp.of(tensor.value, tensor.type)))

    def _operand(self, value: Any, first: Any) -> SSAValue:
        if isinstance(value, LikeFirstInput):
            operands = [self._operand(np.array(value.number, np.float32), first), first]
            return self._add(
                STANDARD_OPS["CastLike"].create(operands=operands, result_types=[UNKNOWN])
            )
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
        if math.prod(shape) > MAX_INLINE_ELEMENTS:
            external_path(source, name, self._model.folder)  # a missing file is reported at once
            value = StringAttr(self._model.name_of(source))
        else:
            value = ElementsAttr(Elements.of(read_array(source, name, self._model.folder), dtype))
        return TensorAttr(value, TensorType.of(shape, dtype))

    def _attribute(self, attribute: AttributeProto) -> Any:
        if attribute.HasField("t") or attribute.HasField("sparse_tensor"):
            return self._tensor(attribute, attribute.name)
        try:
            return _plain(onnx.helper.get_attribute_value(attribute))
        except (ValueError, TypeError):
            raise ModelError(f"attribute '{attribute.name}' has an unsupported type") from None

    def _add(self, op: Operation) -> SSAValue:
        self._block.add_op(op)
        return op.results[0]


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if not isinstance(value, int | float):
        raise TypeError
    return value


def _initializers(graph: GraphProto) -> Mapping[str, TensorSource]:
    sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
    return {**{tensor.name: tensor for tensor in graph.initializer}, **sparse}


def _default_opset(model: ModelFile) -> int:
    newest = onnx.defs.onnx_opset_version()
    versions = [
        entry.version for entry in model.proto.opset_import if entry.domain in ("", "ai.onnx")
    ]
    opset = max(versions, default=newest)
    if not OLDEST_OPSET <= opset <= newest:
        raise ModelError(
            f"{model.label} has opset {opset}; {OLDEST_OPSET} to {newest} are supported"
        )
    return opset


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
