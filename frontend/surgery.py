"""Makes new models from parts of a model: with other outputs, or with only some of its nodes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, numpy_helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from ..errors import InputError, suggestion
from .model_file import ModelFile
from .ordering import names_used, needed_nodes, node_name, walk_nodes


def ordered_nodes(model: ModelFile) -> list[NodeProto]:
    """The nodes that the outputs need, in an order in which they can run."""
    graph = model.proto.graph
    available = {value.name for value in graph.input} | weight_names(model)
    return needed_nodes(graph.node, [value.name for value in graph.output], available)


def weight_names(model: ModelFile) -> set[str]:
    graph = model.proto.graph
    sparse = (tensor.values.name for tensor in graph.sparse_initializer)
    return {*(tensor.name for tensor in graph.initializer), *sparse}


def needs_of(nodes: Sequence[NodeProto]) -> list[str]:
    """The values that some nodes use and do not make."""
    made = {name for node in nodes for name in node.output}
    used = (name for node in nodes for name in names_used(node))
    return [name for name in dict.fromkeys(used) if name and name not in made]


def with_outputs(model: ModelFile, names: Sequence[str] | None) -> ModelFile:
    """The model with these outputs, or as it is if none are named.

    Each name is that of a value, or of a node, which stands for its outputs.
    """
    if not names:
        return model
    graph = model.proto.graph
    values = {name: [name] for name in (*(v.name for v in graph.input), *weight_names(model))}
    values |= {name: [name] for node in graph.node for name in node.output if name}
    known = {node_name(node): list(filter(None, node.output)) for node in graph.node} | values

    def refusal(name: str) -> InputError:
        advice = "give a list of names" if name in known else suggestion(name, known)
        advice = advice or "values inside an If, a Loop or a function are out of reach"
        return InputError(f"{model.label} has no tensor or node named {name!r}; {advice}")

    if isinstance(names, str):
        raise refusal(names)
    for name in names:
        if name not in known:
            raise refusal(name)
    proto = ModelProto()
    proto.CopyFrom(model.proto)
    del proto.graph.output[:]
    chosen = dict.fromkeys(value for name in names for value in known[name])
    proto.graph.output.extend(ValueInfoProto(name=name) for name in chosen)
    return ModelFile(proto, model.files)


def with_sizes(
    model: ModelFile, dims: Mapping[str, int], shapes: Mapping[str, Sequence[int]]
) -> ModelFile:
    """With these sizes written into the inputs' types."""
    if not dims and not shapes:
        return model
    proto = ModelProto()
    proto.CopyFrom(model.proto)
    tensors = {
        v.name: v.type.tensor_type for v in proto.graph.input if v.type.HasField("tensor_type")
    }
    named = [dim for tensor in tensors.values() for dim in tensor.shape.dim if dim.dim_param]
    known = {"size": {dim.dim_param for dim in named}, "input": set(tensors)}
    for kind, given in ("size", dims), ("input", shapes):
        if unknown := set(given) - known[kind]:
            choices = ", ".join(sorted(known[kind])) or "none"
            raise InputError(f"{model.label} has no {kind} {min(unknown)!r}; it has {choices}")
    for dim in named:
        if dim.dim_param in dims:
            dim.dim_value = dims[dim.dim_param]
    for name, shape in shapes.items():
        sized = onnx.helper.make_tensor_type_proto(tensors[name].elem_type, shape)
        tensors[name].CopyFrom(sized.tensor_type)
    return ModelFile(proto, model.files)


def extract(
    model: ModelFile,
    nodes: Sequence[NodeProto],
    inputs: Sequence[ValueInfoProto],
    outputs: Iterable[ValueInfoProto],
    constants: Iterable[TensorProto] = (),
) -> ModelProto:
    """A model that needs no other file, with the weights that its nodes use."""
    given = {value.name for value in inputs}
    constants = list(constants)
    given.update(tensor.name for tensor in constants)
    outputs = list(outputs)
    weights = weight_names(model)
    wanted = dict.fromkeys([*needs_of(nodes), *(value.name for value in outputs)])
    stored = [name for name in wanted if name in weights and name not in given]
    constants += [numpy_helper.from_array(model.array(name), name) for name in stored]
    graph = onnx.helper.make_graph(nodes, "part", inputs, outputs, constants)
    part = ModelProto(ir_version=max(model.proto.ir_version, 4), graph=graph)
    part.opset_import.extend(model.proto.opset_import)
    part.functions.extend(model.proto.functions)
    model.inline_external_data(part)
    return part


def with_weights(model: ModelFile, weights: Mapping[str, np.ndarray]) -> ModelFile:
    """With these values for its initializers of those names. Other names are passed over."""
    proto = ModelProto()
    proto.CopyFrom(model.proto)
    for tensor in proto.graph.initializer:
        if tensor.name in weights:
            given = numpy_helper.from_array(weights[tensor.name], tensor.name)
            if (given.data_type, given.dims) != (tensor.data_type, tensor.dims):
                kind = TensorProto.DataType.Name(tensor.data_type).lower()
                raise InputError(f"initializer '{tensor.name}' must be {kind}{list(tensor.dims)}")
            tensor.CopyFrom(given)
    return ModelFile(proto, model.files)


def with_files(model: ModelFile, files: Mapping[str, memoryview]) -> ModelFile:
    """With the data of its initializers taken from these contents of its external files."""
    proto = ModelProto()
    proto.CopyFrom(model.proto)
    for tensor in filter(uses_external_data, proto.graph.initializer):
        place = ExternalDataInfo(tensor)
        if place.location in files:
            tensor.raw_data = bytes(files[place.location][place.offset :][: place.length])
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    return ModelFile(proto, model.files)


def needless_nodes(model: ModelFile, outputs: Collection[str]) -> Callable[[str], bool]:
    """A test of a node's name, for whether these outputs can do without it."""
    needed = set(map(node_name, walk_nodes(ordered_nodes(with_outputs(model, list(outputs))))))
    others = [node for node in walk_nodes(model.proto.graph.node) if node_name(node) not in needed]
    names = set(map(node_name, others))
    calls = tuple(f"{node_name(node)}/" for node in others if model.function_called_by(node))
    return lambda name: name in names or name.startswith(calls)
