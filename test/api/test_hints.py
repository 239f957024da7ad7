"""Calls that depart from what the file declares run as they do in onnxruntime."""

import os
import pickle
import subprocess
import sys

import graphs
import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, assert_close, noise, reference
from merged_decoder import decoder, first_step, later_step
from stepwell.driver import compiler
from stepwell.tools.main import execute


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """The artifacts that are built. The test has a folder and a cache of its own."""
    built, assemble = [], compiler.assemble

    def record(*arguments):
        built.append(assemble(*arguments))
        return built[-1]

    monkeypatch.setattr(compiler, "assemble", record)
    monkeypatch.setenv("STEPWELL_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return built


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')


def compile(model, **options):
    return stepwell.compile(model, graphs.TARGET, **options)


def check(model, proto, *calls):
    for feeds in calls:
        assert_close(model.run(feeds).values(), reference(proto, feeds))


def joining(rows=3):
    """Both inputs have an axis `n`, though nothing needs them to agree."""
    g = Graph()
    both = g.Concat(g.input("n", rows, name="a"), g.input("n", rows, name="b"), axis=0)
    return g.model(g.MatMul(both, g.weight(rows, 80)))


def pair(a, b, rows=3):
    return {"a": noise(a, rows), "b": noise(b, rows, seed=1)}


def test_a_merged_decoder_takes_empty_caches(builds):
    model = compile(decoder())
    check(model, decoder(), later_step())
    assert len(builds) == 1
    check(model, decoder(), first_step(), first_step() | {"past_self": noise(1, 1, 8)})
    assert len(builds) == 2
    assert model.variant_for(later_step()) is model
    assert model.inputs[3].shape == ("batch", "frames", 8)


def test_two_axes_of_one_input_and_arrays_of_any_kind():
    class OnlyDLPack:
        __dlpack__ = noise(2, 3).__dlpack__
        __dlpack_device__ = noise(2, 3).__dlpack_device__

    model = compile(parse("g (float[n, n] x) => (float[n, n] y) { y = Transpose (x) }"))
    for x in noise(2, 3), noise(2, 3).tolist(), memoryview(noise(2, 3)), OnlyDLPack():
        np.testing.assert_array_equal(model.run({"x": x})["y"], noise(2, 3).T)


def test_a_graph_that_contradicts_its_names(builds):
    proto = parse("""g (float[n] a, float[n] b) => (float[n, 2] y) <int64[2] cut = {-1, 1}> {
        twice = Concat <axis = 0> (a, a, a)
        more = Concat <axis = 0> (twice, cut_)
        cut_ = Cast <to = 1> (cut)
        wide = Reshape (more, cut)
        column = Reshape (b, cut)
        y = Concat <axis = 1> (wide, column)
    }""")
    check(compile(proto), proto, {"a": noise(1), "b": noise(5)})
    onnx.save(proto, "m.onnx")
    assert not execute(["check", "m.onnx"])


def test_a_wrong_call_names_its_input_or_its_node(builds):
    g = Graph()
    model = compile(
        g.model(g.Add(g.input("n", 3, name="a"), g.input("n", 3, name="b"), name="sum"))
    )
    for feeds, message in [
        ({"a": noise(2, 3), "b": noise(4, 5)}, r"input 'b' is float32\[4, 5\]"),
        ({"a": noise(2, 3), "b": np.zeros((4, 3))}, "input 'b' is float64"),
        (pair(2, 4) | {"c": noise(1)}, "there is no input 'c'"),
    ]:
        with pytest.raises(stepwell.Error, match=message):
            model.run(feeds)
    assert len(builds) == 1
    with pytest.raises(stepwell.Error, match="node 'sum'"):
        model.run(pair(2, 4))
    assert model.run(pair(1, 4))["sum_out0"].shape == (4, 3)


def test_what_the_user_fixes_holds_and_fixes_nothing_else():
    proto = joining()
    with pytest.raises(stepwell.Error, match=r"input 'b' .* takes float32\[2, 3\]"):
        compile(proto, dims={"n": 2}).run(pair(2, 4))
    model = compile(proto, shapes=(shapes := {"a": [2, 3]}))
    shapes["a"][0] = 7
    assert model.inputs[1].shape == (2, 3)
    check(model, proto, pair(2, 2), pair(2, 4))
    with pytest.raises(stepwell.Error, match="input 'a'"):
        model.run(pair(3, 4))
    check(compile(proto, shapes={"a": (2, 3), "b": (4, 3)}), proto, pair(2, 4))


def test_variants_for_structure_have_a_general_one_too():
    proto = parse("""g (float[n, 3] a, float[n, 3] b, int64[1] axes) => (y) {
        both = Concat <axis = 0> (a, b)
        y = ReduceSum (both, axes)
    }""")
    check(compile(proto), proto, pair(2, 4) | {"axes": np.int64([1])})


def test_an_artifact_holds_both_variants_or_says_what_to_do(builds, tmp_path):
    proto = joining(64)
    model = compile(proto)
    model.save("fast.stepwell")
    with pytest.raises(stepwell.Error, match=r"'a' is 2 and .* 'b' is 4, .* 'n'.*--general"):
        stepwell.load("fast.stepwell").run(pair(2, 4, 64))
    with pytest.raises(stepwell.Error, match=r"\.onnx file"):
        stepwell.load("fast.stepwell").save("both.stepwell", general=True)
    model.save("both.stepwell", general=True)
    stepwell.load("both.stepwell").save("again.stepwell")
    loaded = pickle.loads(pickle.dumps(stepwell.load("again.stepwell")))
    check(loaded, proto, pair(2, 4, 64), pair(3, 3, 64))
    assert len(builds) == 2
    assert len(loaded.artifact.weights) == len(builds[0].finish().weights)


def test_the_command_line(builds, capsys):
    onnx.save(proto := joining(), "m.onnx")
    np.savez("in.npz", **pair(2, 4))
    assert not execute(["compile", "m.onnx", "--general"])
    for model in "m.onnx", "m.stepwell":
        assert not execute(["run", model, "--inputs", "in.npz", "-o", "out.npz", "--trace"])
        assert_close(np.load("out.npz").values(), reference(proto, pair(2, 4)))
    assert len(builds) == 2


@pytest.mark.parametrize("command", ["compile", "export"])
def test_ir_has_no_general_variant(command, builds, capsys):
    onnx.save(joining(), "m.onnx")
    assert not execute(["import-onnx", "m.onnx", "-o", "m.mlir"])
    assert execute([command, "m.mlir", "--general", "-o", "out"])
    assert "the .onnx file" in capsys.readouterr().err


@pytest.mark.slow
def test_calibration_data_may_depart_from_the_names():
    quantized = stepwell.quantize(joining(), [pair(2, 4), pair(3, 3)])
    assert max(quantized.errors.values()) < 0.05


def test_a_relative_cache_stays_where_it_was(builds, tmp_path, monkeypatch):
    monkeypatch.setenv("STEPWELL_CACHE", f"cache of {tmp_path.name}")
    model = compile(joining())
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    model.run(pair(2, 4))
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_pickle_compiles_only_what_it_lacks(builds, monkeypatch):
    model = compile(proto := joining())
    check(pickle.loads(pickle.dumps(model)), proto, pair(2, 2), pair(2, 4))
    model.run(pair(2, 4))
    monkeypatch.setenv("STEPWELL_CACHE", os.devnull)
    check(pickle.loads(pickle.dumps(model)), proto, pair(2, 2), pair(2, 4))
    assert len(builds) == 2


def test_both_variants_come_from_the_cache_without_the_compiler(builds):
    onnx.save(joining(), "m.onnx")
    stepwell.compile("m.onnx").run(pair(2, 4))
    script = """import pickle, sys, numpy, stepwell
session = stepwell.InferenceSession("m.onnx")
feeds = {"a": numpy.ones((1, 3), "f"), "b": numpy.ones((4, 3), "f")}
[y] = pickle.loads(pickle.dumps(session.model)).run(feeds).values()
print(y.shape, session.get_inputs()[1].shape, {"xdsl", "onnx"} & set(sys.modules))"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True)
        == "(5, 80) ['n', 3] set()\n"
    )


@pytest.mark.parametrize("kind", ["fresh", "recalled", "external", "in memory"])
def test_a_later_variant_does_not_need_the_files(kind, builds, tmp_path, monkeypatch):
    proto = joining(4096)
    external = {"save_as_external_data": kind == "external", "location": "weights"}
    onnx.save(source := joining(4096), "m.onnx", **external)
    model = compile(source if kind == "in memory" else "m.onnx")
    if kind == "recalled":
        model = compile("m.onnx")
    assert len(builds) == 1
    source.Clear()
    for file in filter(os.path.isfile, tmp_path.rglob("*")):
        if not file.name.startswith(
            "tmp"
        ):  # on Windows, the model's copy has a name, and is locked
            os.truncate(file, 0)
    monkeypatch.chdir(tmp_path.parent)
    check(model, proto, pair(2, 4, 4096))


@pytest.mark.parametrize("options", [{}, {"fallback": "onnxruntime", "deny": ["ReduceSum"]}])
def test_nor_does_a_model_that_compiles_at_its_first_call(options, builds, tmp_path):
    def summing():
        g = Graph()
        total = g.ReduceSum(g.input(2, 3, 80), g.input(1, dtype=np.int64), keepdims=0)
        return g.model(g.Mul(total, g.weight(80)))

    onnx.save(summing(), "m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    model = compile("m.onnx", **options)
    (tmp_path / "w").write_bytes(bytes(320))
    (tmp_path / "m.onnx").unlink()
    for copy in model, pickle.loads(pickle.dumps(model)):
        check(copy, summing(), {"x0": noise(2, 3, 80), "x1": np.int64([1])})


@pytest.mark.parametrize("deny", ["Neg", "Concat"])
def test_the_fallback_takes_names_and_declared_outputs_as_hints(deny):
    proto = parse("""g (float[n, 3] a, float[n, 3] b, float s) => (float[1, 3] c, float[n, 3] y) {
        c = Neg (a)
        d = Mul (b, s)
        y = Concat <axis = 0> (c, d)
    }""")
    model = compile(proto, fallback="onnxruntime", deny=[deny])
    check(model, proto, pair(2, 4) | {"s": noise(3)}, pair(1, 1) | {"s": noise()})


def test_a_scalar_may_get_any_shape(builds):
    proto = parse("g (float s) => (float y) { y = Neg (s) }")
    model = compile(proto)
    check(model, proto, *({"s": noise(*shape)} for shape in [(), (1,), (1, 1), (3,), (0,), (5,)]))
    assert len(builds) == 4
    model.save("m.stepwell")
    loaded = stepwell.load("m.stepwell")
    assert loaded.run({"s": np.float32([[2]])})["y"] == -2
    with pytest.raises(stepwell.Error, match=r"input 's' is float32\[2\]"):
        loaded.run({"s": noise(2)})
    assert compile(proto, shapes={"s": [2]}).inputs[0].shape == (2,)


def test_ops_that_need_scalars_take_one_element():
    proto = parse("""g (int64 n, bool c) => (y) <int64 zero = {0}, int64 one = {1}> {
        r = Range (zero, n, one)
        y = If (c) <then_branch = t () => (a) { a = Neg (r) },
                    else_branch = e () => (b) { b = Identity (r) }>
    }""")
    model = compile(proto)
    assert model.run({"n": np.int64([3]), "c": np.array([True])})["y"].tolist() == [0, -1, -2]
    with pytest.raises(stepwell.Error, match="Range"):
        model.run({"n": np.int64([3, 4]), "c": True})


def test_the_items_of_a_sequence_may_have_any_shape():
    proto = parse("g (seq(float[2]) s) => (y) { y = ConcatFromSequence <axis = 0> (s) }")
    model = compile(proto)
    check(model, proto, {"s": [noise(3), noise(4)]}, {"s": [noise(1, 2), noise(3, 2)]})
    with pytest.raises(stepwell.Error, match=r"input 's'.*ConcatFromSequence"):
        model.run({"s": [noise(2), noise(3, 2)]})


def test_none_feeds_nothing():
    proto = parse("g (float[2] x, float[2] w) => (y) <float[2] w = {1, 2}> { y = Mul (x, w) }")
    check(compile(proto), proto, {"x": noise(2), "w": None, "unheard of": None})
