"""`stepwell.backend`, as users of `onnx.backend` call it."""

import subprocess
import sys

import numpy as np
import pytest
import stepwell.backend
from graphs import Graph, noise
from onnx import helper


def test_inputs_by_position_or_name_and_outputs_by_either():
    g = Graph()
    y = g.Sub(g.input("n"), g.input("n"))
    proto, a, b = g.model(y, "x0", y), noise(3), noise(3, seed=1)
    prepared = stepwell.backend.prepare(proto, threads=1, rtol=0.1)
    for outputs in (
        prepared.run([a, b]),
        prepared.run({"x1": b, "x0": a}),
        stepwell.backend.run_model(proto, (a, b)),
    ):
        np.testing.assert_array_equal(outputs, [a - b, a, a - b])
        np.testing.assert_array_equal(outputs[y], a - b)
    with pytest.raises(stepwell.Error, match="3 inputs were given, but there are only 2"):
        prepared.run([a, b, a])
    with pytest.raises(stepwell.Error, match="input 'x1' is missing"):
        prepared.run(a)


def test_run_node():
    run, x = stepwell.backend.run_node, noise(2, 3)
    [y] = run(helper.make_node("Clip", ["x", "", "max"], ["y"]), [x, np.float32(0)])
    np.testing.assert_array_equal(y, x.clip(max=0))
    [y] = run(helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0]), [x], opset_version=11)
    assert y.shape == (1, 2, 3)
    [y] = run(helper.make_node("ConcatFromSequence", ["s"], ["y"], axis=0), [[x, x[:1]]])
    np.testing.assert_array_equal(y, x[[0, 1, 0]])


def test_devices():
    assert stepwell.backend.supports_device("CPU")
    assert not stepwell.backend.supports_device("CUDA:99")
    with pytest.raises(stepwell.Error, match="use 'CPU'"):
        stepwell.backend.prepare(Graph().model(), "CUDA:99")


def test_it_loads_on_first_use():
    code = "import stepwell, sys; assert 'onnx' not in sys.modules; stepwell.backend.prepare"
    subprocess.run([sys.executable, "-c", code], check=True)
