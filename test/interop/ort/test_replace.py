"""`replace_onnxruntime()` and the swap of modules, each in a process of its own."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import onnx
import pytest
from graphs import Graph, onnxruntime

pytestmark = pytest.mark.slow
DIGITS = Path(__file__).parents[3] / "examples" / "digits.onnx"
START = f"""
import sys, numpy as np, stepwell
DIGITS, X = {str(DIGITS)!r}, {{"x0": np.float32([[2, 0], [0, 4]])}}
def inverts(session):
    assert session.run(None, X)[0].tolist() == [[-0.5, 0], [0, -0.25]]
"""


@pytest.fixture
def run(tmp_path):
    """Runs a script beside a model that needs the fallback, and returns the lines that it logs."""
    g = Graph()
    inverse = g.Inverse(g.input(2, 2), domain="com.microsoft", name="invert")
    onnx.save(g.model(g.Neg(inverse)), tmp_path / "m.onnx")

    def run(script):
        command = [sys.executable, "-c", START + dedent(script)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [line for line in done.stderr.splitlines() if "Stepwell" in line]

    return run


def test_over_the_real_package(run, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(tmp_path / "m.onnx", options)
    parts, whole = run("""
        stepwell.replace_onnxruntime()
        stepwell.replace_onnxruntime()
        import onnxruntime as ort, onnxruntime.datasets
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
        assert "site-packages" in onnxruntime.datasets.__file__ and ort.__version__[0] == "1"
        assert isinstance(InferenceSession(DIGITS).model, stepwell.Model)
        inverts(ort.InferenceSession("m.onnx"))
        inverts(ort.InferenceSession("m.ort"))
        try:
            ort.InferenceSession("none.onnx")
        except NoSuchFile as error:
            sys.exit(not isinstance(error, stepwell.Error))
        sys.exit(1)""")
    assert "node 'invert' (Inverse): the op com.microsoft.Inverse is not supported" in parts
    assert "leaves all of m.ort to onnxruntime" in whole and ".ort format" in whole


def test_without_the_real_package(run, tmp_path):
    assert not run("""
        sys.modules["onnxruntime"] = None
        stepwell.replace_onnxruntime()
        import importlib.util, onnxruntime as ort, pytest
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail
        from onnxruntime.quantization import QuantType, quantize_dynamic
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        assert importlib.util.find_spec("onnxruntime")
        assert ort.__version__ == ort.get_version_string()
        options = ort.SessionOptions()
        options.optimized_model_filepath = "saved.onnx"
        [image] = ort.InferenceSession(DIGITS, options).get_inputs()
        assert TypeHelper.ort_type_to_numpy_type(image.type) is np.float32
        with pytest.raises(Fail, match="unsupported ops"):
            ort.InferenceSession("m.onnx")
        with pytest.raises(stepwell.Error, match="quantize_dynamic needs onnxruntime"):
            quantize_dynamic(DIGITS, "out.onnx", weight_type=QuantType.QInt8)""")
    assert onnx.load(tmp_path / "saved.onnx").graph.node == onnx.load(DIGITS).graph.node


def test_under_the_swap_the_fallback_reaches_the_real_package(run):
    run("""
        sys.modules["onnxruntime"] = stepwell
        import onnxruntime as ort
        inverts(ort.InferenceSession("m.onnx", fallback="onnxruntime"))
        assert sys.modules["onnxruntime"] is stepwell""")
