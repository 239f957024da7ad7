"""`import stepwell as ort`, against the real onnxruntime."""

import array
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import stepwell
from graphs import Graph, assert_close, noise, reference
from stepwell.runtime.signature import to_array

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def data():
    g = Graph()
    x, count = g.input("batch", None, 3, name="x"), g.input(dtype=np.int64, name="count")
    model = g.model(g.Relu(x, name="a"), g.Add(count, count, name="b"))
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    model.producer_name, model.model_version, model.doc_string = "maker", 3, "about"
    onnx.helper.set_model_props(model, {"names": "{0: 'cat'}"})
    return model.SerializeToString()


def use(ort, data):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.execution_mode = 1, ort.ExecutionMode.ORT_SEQUENTIAL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(data, sess_options=options, providers=["CPUExecutionProvider"])
    ports = [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]
    fields = "producer_name graph_name domain description version custom_metadata_map".split()  # noqa: SIM905
    facts = ports, [getattr(session.get_modelmeta(), f) for f in fields], session.get_providers()
    feeds = {"x": noise(2, 4, 3), "count": np.array(4)}
    return facts, session.run(None, feeds) + session.run(["b_out0"], feeds, ort.RunOptions())


def test_the_same_code_gives_the_same_answers(data):
    (facts, results), (real_facts, real_results) = use(stepwell, data), use(onnxruntime, data)
    assert facts == real_facts
    assert_close(results, real_results)


def test_sizes_can_be_fixed_and_a_missing_provider_is_skipped(data):
    options = stepwell.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    with pytest.warns(UserWarning, match="'CoreMLExecutionProvider' is not available"):
        session = stepwell.InferenceSession(data, options, [("CoreMLExecutionProvider", {})])
    assert session.get_inputs()[0].shape == [2, None, 3]
    assert stepwell.get_available_providers()[-1] == "CPUExecutionProvider"
    with pytest.raises(stepwell.Error, match="there is no output 'c'; give a list from a_out0"):
        session.run(["c"], {})


def test_an_artifact_opens(tmp_path):
    stepwell.compile(ROOT / "examples" / "digits.onnx").save(tmp_path / "digits.stepwell")
    session = stepwell.InferenceSession(tmp_path / "digits.stepwell")
    assert session.get_inputs()[0].shape == ["batch", 1, 8, 8]
    assert session.run(None, {"image": np.load(ROOT / "examples" / "seven.npy")})[0].argmax() == 7


class OnlyDlpack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


@pytest.mark.parametrize("wrap", [OnlyDlpack, memoryview])
def test_foreign_arrays_are_not_copied(wrap):
    g, values = Graph(), noise(6)
    model = stepwell.compile(g.model(g.Neg(g.input("n"))))
    assert np.shares_memory(to_array(model.inputs[0], wrap(values)), values)
    for given in values, values[::2]:
        assert_close(model.run({"x0": wrap(given)}).values(), [-given])
    assert_close(model.run({"x0": array.array("f", [1, 2])}).values(), [np.float32([-1, -2])])


def test_magika_runs_unmodified():
    """Google's file type detector, with its own model."""
    script = """if True:
        import sys, pathlib, importlib
        sys.modules["onnxruntime"] = importlib.import_module(sys.argv[1])
        import magika
        detector = magika.Magika()
        for result in detector.identify_paths([pathlib.Path(p) for p in sys.argv[2:]]):
            print(result.output.label, result.score)
        print(type(detector._onnx_session).__module__.partition(".")[0], 0)"""
    files = [ROOT / "dtypes.py", ROOT / "examples" / "digits.c", ROOT / "docs" / "extending.md"]
    ours, real = (
        subprocess.check_output([sys.executable, "-c", script, name, *files], text=True).split()
        for name in ("stepwell", "onnxruntime")
    )
    assert ours[::2] == ["python", "c", "markdown", "stepwell"]
    assert real[::2] == ["python", "c", "markdown", "onnxruntime"]
    np.testing.assert_allclose(np.float64(ours[1::2]), np.float64(real[1::2]), atol=1e-4)


@pytest.mark.parametrize("opened", ["first", "again", "as an artifact"])
def test_a_session_does_not_go_back_to_its_file(opened, tmp_path, monkeypatch):
    g = Graph()
    proto = g.model(g.Concat(g.input("a b", None), g.input("a b", 3), axis=0))
    proto.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("Concat_0_out0", 1, ["m", 3]))
    onnx.helper.set_model_props(proto, {"opened": opened})
    monkeypatch.chdir(tmp_path)
    onnx.save(proto, "m.onnx")
    session = stepwell.InferenceSession("m.onnx")
    session.model.save("m.stepwell", general=True)
    if opened != "first":
        session = stepwell.InferenceSession("m.onnx" if opened == "again" else "m.stepwell")
    for file in "m.onnx", "m.stepwell":
        (tmp_path / file).unlink()
    monkeypatch.chdir(tmp_path.parent)
    assert session.get_inputs()[0].shape == ["a b", None]
    assert session.get_outputs()[0].shape[0] == "m"
    assert session.get_modelmeta().custom_metadata_map == {"opened": opened}
    feeds = {"x0": noise(2, 3), "x1": noise(4, 3)}
    assert_close(session.run(None, feeds), reference(proto, feeds))
