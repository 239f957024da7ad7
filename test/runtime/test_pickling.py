"""A model travels to other processes."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import stepwell
from graphs import Graph, assert_close, noise, reference

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_pickled_model_runs_without_the_compiler():
    model = stepwell.compile(EXAMPLES / "digits.onnx")
    feeds = {"image": np.load(EXAMPLES / "seven.npy")}
    model.run(feeds)
    script = """import pickle, sys; model, feeds = pickle.load(sys.stdin.buffer)
print(model.run(feeds)["probabilities"].argmax(), {"xdsl", "onnx"} & set(sys.modules))"""
    data = pickle.dumps((model, feeds))
    assert subprocess.check_output([sys.executable, "-c", script], input=data).strip() == b"7 set()"


def test_a_model_whose_structure_is_open_is_pickled_as_its_source():
    g = Graph()
    proto = g.model(g.ReduceSum(g.input(2, 3), g.input(1, dtype=np.int64), keepdims=0))
    model = pickle.loads(pickle.dumps(stepwell.compile(proto)))
    feeds = {"x0": noise(2, 3), "x1": np.int64([1])}
    assert_close(model.run(feeds).values(), reference(proto, feeds))


def test_the_dask_example():
    printed = subprocess.check_output([sys.executable, EXAMPLES / "dask_batches.py"], text=True)
    assert printed == "600 of 600 images are sevens\n"
