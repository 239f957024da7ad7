"""Tensors whose data is in another file, wherever in a model they are."""

import hashlib

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph
from onnx import TensorProto, helper, numpy_helper
from stepwell.api.modules import open_module
from stepwell.dialects.text import print_ir
from stepwell.frontend.model_file import ModelFile

COUNT = 100
ZEROS = {"x0": np.zeros(COUNT, np.float32)}


def external(name, code=TensorProto.FLOAT, **fields):
    tensor = TensorProto(name=name, data_type=code, dims=[COUNT])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": "data.bin", **fields}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def sparse(name):
    return helper.make_sparse_tensor(
        external(name), numpy_helper.from_array(np.arange(COUNT)), [COUNT]
    )


def adding_w():
    g = Graph()
    return g.model(g.Add(g.input(COUNT), "w"))


def as_sparse_initializer(proto):
    proto.graph.sparse_initializer.append(sparse("w"))


def as_sparse_constant(proto):
    proto.graph.node.append(helper.make_node("Constant", [], ["w"], sparse_value=sparse("v")))


def in_a_subgraph(proto):
    nodes, outputs = [helper.make_node("Identity", ["v"], ["u"])], [onnx.ValueInfoProto(name="u")]
    branch = helper.make_graph(nodes, "branch", [], outputs, sparse_initializer=[sparse("v")])
    proto.graph.initializer.append(numpy_helper.from_array(np.array(True), "yes"))
    choice = helper.make_node("If", ["yes"], ["w"], then_branch=branch, else_branch=branch)
    proto.graph.node.append(choice)


def in_a_function(proto):
    nodes = [helper.make_node("Constant", [], ["v"], value=external("v"))]
    proto.functions.append(helper.make_function("mine", "W", [], ["v"], nodes, proto.opset_import))
    proto.graph.node.append(helper.make_node("W", [], ["w"], domain="mine"))


@pytest.mark.parametrize(
    "define_w", [as_sparse_initializer, as_sparse_constant, in_a_subgraph, in_a_function]
)
def test_new_data_is_not_hidden_by_the_cache(define_w, tmp_path):
    proto, path = adding_w(), tmp_path / "m.onnx"
    define_w(proto)
    path.write_bytes(proto.SerializeToString())
    for value in 1, 2:
        np.full(COUNT, value, np.float32).tofile(tmp_path / "data.bin")
        [y] = stepwell.compile(path).run(ZEROS).values()
        assert (y == value).all()
    whole = ModelFile.open(path).self_contained()
    [y] = stepwell.compile(whole).run(ZEROS).values()
    assert (y == 2).all()


def test_new_indices_of_a_sparse_tensor(tmp_path):
    proto, path = adding_w(), tmp_path / "m.onnx"
    values, places = np.arange(COUNT, dtype=np.float32), external("at", TensorProto.INT64)
    tensor = helper.make_sparse_tensor(numpy_helper.from_array(values, "w"), places, [COUNT])
    proto.graph.sparse_initializer.append(tensor)
    path.write_bytes(proto.SerializeToString())
    for step in 1, -1:
        np.arange(COUNT)[::step].tofile(tmp_path / "data.bin")
        [y] = stepwell.compile(path).run(ZEROS).values()
        np.testing.assert_array_equal(y, values[::step])

    # Text of version 1 has a digest of the model's own file alone.
    text = print_ir(open_module(path))
    old_digest = hashlib.sha256(path.read_bytes()).hexdigest()
    stored = text.replace(ModelFile.open(path).locate().digest, old_digest)
    assert stored != text
    (tmp_path / "m.mlir").write_text(stored)
    [y] = stepwell.compile(tmp_path / "m.mlir").run(ZEROS).values()
    np.testing.assert_array_equal(y, values[::-1])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"length": 200},
            r"'w' has a length of 200 bytes in .*data\.bin, but float32\[100\] takes",
        ),
        ({"length": 800}, "length of 800 bytes"),
        ({"length": "all"}, "the length of tensor 'w' .* is 'all'"),
        ({"offset": -4}, "the offset of tensor 'w' .* is '-4'"),
    ],
)
def test_a_wrong_length_or_offset(fields, message, tmp_path):
    proto = adding_w()
    proto.graph.initializer.append(external("w", **fields))
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    (tmp_path / "data.bin").write_bytes(bytes(1000))
    with pytest.raises(stepwell.Error, match=message):
        stepwell.compile(tmp_path / "m.onnx")
