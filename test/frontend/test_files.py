"""Model files as exporters write them, and files that are no models."""

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, assert_close, noise, onnxruntime, reference
from onnx import helper, numpy_helper
from stepwell.api.modules import open_module
from stepwell.dialects.text import print_ir


def dense(opset=18):
    g = Graph(opset)
    x = g.input(3, 40, name="in put:0")
    return g, g.model(g.Relu(g.Add(g.MatMul(x, g.weight(40, 70)), g.weight(70), name='"größe\n')))


def external(proto, path):
    onnx.save(proto, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def unsorted(proto):
    nodes = list(proto.graph.node)[::-1]
    proto.graph.ClearField("node")
    proto.graph.node.extend(nodes)


def in_constant_nodes(proto):
    matrix, bias = proto.graph.initializer
    floats = numpy_helper.to_array(bias).tolist()
    proto.graph.node.append(helper.make_node("Constant", [], [matrix.name], value=matrix))
    proto.graph.node.append(helper.make_node("Constant", [], [bias.name], value_floats=floats))
    proto.graph.ClearField("initializer")


def sparse(proto):
    bias = proto.graph.initializer.pop()
    indices = numpy_helper.from_array(np.arange(70))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(bias, indices, [70]))


def with_wrong_value_info(proto):
    name = proto.graph.node[0].output[0]
    proto.graph.value_info.append(helper.make_tensor_value_info(name, onnx.TensorProto.INT8, [1]))


def listed_as_inputs(proto):
    for tensor in proto.graph.initializer:
        proto.graph.input.append(helper.make_tensor_value_info(tensor.name, 1, tensor.dims))


@pytest.mark.parametrize(
    "rewrite", [unsorted, in_constant_nodes, sparse, with_wrong_value_info, listed_as_inputs, None]
)
def test_ordinary_files(rewrite, tmp_path):
    g, proto = dense()
    expected, path = reference(proto, g.feeds()), tmp_path / "Mes modèles (1).ONNX"
    if rewrite:
        rewrite(proto)
        path.write_bytes(proto.SerializeToString())
    else:
        external(proto, path)
    (tmp_path / "m.mlir").write_text(print_ir(open_module(path)), encoding="utf-8")
    for source in path, tmp_path / "m.mlir":
        assert_close(stepwell.compile(source).run(g.feeds()).values(), expected)


@pytest.mark.parametrize("opset", [7, 10, 12, 13, 18])
def test_each_opset_keeps_its_own_meaning(opset):
    g = Graph(opset)
    x = g.input(2, 4, 6)
    clipped = g.Clip(x, min=-0.5) if opset < 11 else g.Clip(x, -0.5)
    parts = (
        g.Split(x, outputs=2, axis=2, split=[1, 5])
        if opset < 13
        else g.Split(x, [1, 5], outputs=2, axis=2)
    )
    mean = g.ReduceMean(x, axes=[1]) if opset < 18 else g.ReduceMean(x, [1])
    sliced = (
        g.Slice(x, starts=[1], ends=[-1], axes=[1]) if opset < 10 else g.Slice(x, [1], [-1], [1])
    )
    g.check(g.Softmax(x), g.LogSoftmax(x, axis=1), clipped, *parts, mean, sliced)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"PK\x03\x04", "PyTorch checkpoint"),
        (dense()[1].SerializeToString()[:5000], "truncated or damaged"),
        (dense(30)[1].SerializeToString(), "opset 30; 1 to 29"),
    ],
    ids=range(6),
)
def test_wrong_files(content, message, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(stepwell.Error, match=rf"m\.onnx .*{message}"):
        stepwell.compile(tmp_path / "m.onnx")


def test_a_model_in_onnxruntimes_own_format(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(dense()[1].SerializeToString(), options)
    for source in tmp_path / "m.ort", (tmp_path / "m.ort").read_bytes():
        with pytest.raises(stepwell.Error, match=r"onnxruntime's own \.ort format; use the \.onnx"):
            stepwell.compile(source)


def test_paths_that_are_no_files(tmp_path):
    for path, message in (tmp_path, "is a directory"), (tmp_path / "m.onnx", "does not exist"):
        with pytest.raises(stepwell.Error, match=message):
            stepwell.compile(path)


def test_external_data_that_is_short_missing_or_elsewhere(tmp_path):
    path, weights = external(dense()[1], tmp_path / "m.onnx"), tmp_path / "weights.bin"
    weights.write_bytes(weights.read_bytes()[:-4])
    with pytest.raises(stepwell.Error, match=r"weights\.bin is too short"):
        stepwell.compile(path)
    weights.unlink()
    with pytest.raises(stepwell.Error, match=r"'weights\.bin', which is missing"):
        stepwell.compile(path)
    path.write_bytes(path.read_bytes().replace(b"weights.bin", b"../ghts.bin"))
    with pytest.raises(stepwell.Error, match="outside the model's folder"):
        stepwell.compile(path)


def test_a_weight_whose_data_does_not_fit():
    _, proto = dense()
    proto.graph.initializer[0].raw_data = noise(5).tobytes()
    with pytest.raises(stepwell.Error, match=r"tensor 'w0' does not fit .*float32\[40, 70\]"):
        stepwell.compile(proto)
