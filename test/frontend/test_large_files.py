"""Large tensors stay in their model's file until they are needed."""

import hashlib
import pickle

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, assert_close, noise, reference
from onnx import helper, numpy_helper
from stepwell.api import models
from stepwell.frontend.model_file import ModelFile
from stepwell.frontend.surgery import with_outputs

COUNT = 300_000


def sum_of_three():
    """Its weights are an initializer, a Constant's `float_data`, and an initializer of a branch."""
    g = Graph()
    y = g.Add(g.Add(g.Add(g.input(COUNT), noise(COUNT), name="first"), "floats"), "chosen")
    proto = g.model(y)
    floats = helper.make_tensor("v", onnx.TensorProto.FLOAT, [COUNT], noise(COUNT, seed=1))
    inner = numpy_helper.from_array(noise(COUNT, seed=2), "inner")
    output = helper.make_tensor_value_info("u", onnx.TensorProto.FLOAT, [COUNT])
    branch = helper.make_graph(
        [helper.make_node("Neg", ["inner"], ["u"])], "b", [], [output], [inner]
    )
    proto.graph.initializer.append(numpy_helper.from_array(np.array(True), "yes"))
    proto.graph.node.insert(0, helper.make_node("Constant", [], ["floats"], value=floats))
    choice = helper.make_node("If", ["yes"], ["chosen"], then_branch=branch, else_branch=branch)
    proto.graph.node.insert(0, choice)
    return g, proto


def two_inputs(weights):
    """Its inputs' axes share a name, so the compiled model keeps a snapshot."""
    g = Graph()
    return g.model(g.MatMul(g.input("n", 600), weights), g.Neg(g.input("n")))


def saved(proto, path, external=False):
    onnx.save(proto, path, save_as_external_data=external, location="data.bin")
    return path


def check_product(model, weights):
    x = noise(2, 600)
    y, _ = model.run({"x0": x, "x1": noise(2)}).values()
    assert_close([y], [x @ weights])


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("STEPWELL_CACHE", str(tmp_path / "cache"))


def test_the_proto_holds_no_large_tensor(tmp_path):
    g, proto = sum_of_three()
    path = saved(proto, tmp_path / "m.onnx")
    model = ModelFile.open(path)
    assert model.proto.ByteSize() < 2000
    assert model.external_files() == []
    assert model.locate().digest == hashlib.sha256(path.read_bytes()).hexdigest()
    wanted = reference(proto, g.feeds())
    assert_close(reference(model.self_contained(), g.feeds()), wanted)
    assert_close(stepwell.compile(path).run(g.feeds()).values(), wanted)


def test_damaged_files(tmp_path):
    path = saved(two_inputs(noise(600, 500)), tmp_path / "m.onnx")
    path.write_bytes(path.read_bytes()[:-100_000])
    with pytest.raises(stepwell.Error, match=r"m\.onnx is truncated or damaged"):
        stepwell.compile(path)
    proto = two_inputs(noise(600, 500))
    proto.graph.initializer[0].dims[1] = 400
    with pytest.raises(stepwell.Error, match=r"tensor 'w0' does not fit .*float32\[600, 400\]"):
        stepwell.compile(saved(proto, path))


@pytest.mark.parametrize("kind", ["whole", "cut"])
def test_a_variant_is_compiled_after_the_file_has_gone(kind, tmp_path):
    weights = noise(600, 4000 if kind == "whole" else 500)  # the larger is copied on a thread
    proto = two_inputs(weights)
    source = path = saved(proto, tmp_path / "m.onnx")
    if kind == "cut":
        source = with_outputs(ModelFile.open(path), [value.name for value in proto.graph.output])
    model = stepwell.compile(source)
    path.unlink()
    x = noise(2, 600)
    y, _ = pickle.loads(pickle.dumps(model)).run({"x0": x, "x1": noise(3)}).values()
    assert_close([y], [x @ weights])


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("is_cut_short", [False, True])
def test_a_file_that_changes_during_a_compile(external, is_cut_short, monkeypatch, tmp_path):
    old = noise(600, 500)
    path = saved(two_inputs(old), tmp_path / "m.onnx", external)
    data = tmp_path / "data.bin" if external else path
    contents = data.read_bytes()
    changed = contents[:1000] if is_cut_short else contents.replace(old[7].tobytes(), bytes(2000))
    compile = models.compile_or_partition

    def change_and_compile(*arguments):
        data.write_bytes(changed)
        return compile(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(models, "compile_or_partition", change_and_compile)
        with pytest.raises(stepwell.Error, match=f"{data.name} has changed while"):
            stepwell.compile(path)
    data.write_bytes(contents)
    check_product(stepwell.compile(path), old)


@pytest.mark.parametrize("external", [False, True])
def test_the_cache_knows_a_model_by_all_its_bytes(external, monkeypatch, tmp_path):
    weights = noise(600, 500)
    path = saved(two_inputs(weights), tmp_path / "m.onnx", external)
    stepwell.compile(path)
    with monkeypatch.context() as patch:
        patch.setattr(models, "compile_model", None)
        check_product(stepwell.compile(path), weights)
    data = tmp_path / "data.bin" if external else path
    data.write_bytes(data.read_bytes().replace(weights[300].tobytes(), bytes(2000)))
    weights[300] = 0
    check_product(stepwell.compile(path), weights)
