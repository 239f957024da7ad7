"""Runs whose sizes or addresses differ share CUDA graphs."""

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, assert_close, noise, reference
from stepwell.runtime.cuda import commands, driver, graphs, queue

SCAN = """<ir_version: 10, opset_import: ["" : 18]>
g (float[n, m] x, float[m] start) => (y) {
  last, y = Scan(start, x) <num_scan_inputs = 1, body = step (v, row) => (w, out) {
    w = Add(v, row)
    out = Neg(w)
  }>
}"""


@pytest.fixture
def scan():
    """Checks a loop that appends, whose launches have copies between them."""
    model = stepwell.compile(onnx.parser.parse_model(SCAN), "cuda")

    def check(rows, columns):
        x, start = noise(rows, columns), noise(columns, seed=1)
        assert_close(model.run({"x": x, "start": start}).values(), [-start - x.cumsum(0)], 1e-5)

    return check


def test_an_output_that_is_fed_back_is_replayed(calls):
    g = Graph()
    model = stepwell.compile(g.model(g.Add(g.input("n", name="x"), 1.0)), "cuda")
    x = np.zeros(7, np.float32)
    for _ in range(100):
        [x] = model.run({"x": x}, keep_on_device=True).values()
    assert x.numpy().tolist() == [100] * 7
    assert (calls["cuLaunchKernel"], calls["cuGraphLaunch"]) == (1, 99)
    assert calls["cuGraphInstantiate"] == 1


def test_sizes_from_data_host_kernels_and_empty_launches(calls):
    g = Graph()
    x = g.input(40, name="x")
    chosen = g.Compress(g.Neg(x), g.Greater(x, 0.0))
    proto = g.model(g.Exp(chosen), g.ReduceSum(g.CumSum(g.Tanh(chosen), np.int64(0))))
    model = stepwell.compile(proto, "cuda")
    for run, positives in enumerate([5, 0, 30, 0, 0, 1, 40]):
        if run == 2:
            calls.clear()
        feeds = {"x": np.abs(noise(40, seed=run)) * np.where(np.arange(40) < positives, 1, -1)}
        feeds["x"] = feeds["x"].astype(np.float32)
        assert_close(model.run(feeds).values(), reference(proto, feeds), 1e-5)
    assert calls["cuLaunchKernel"] == calls["cuGraphInstantiate"] == 0
    assert calls["cuGraphNodeSetEnabled"] > 0


def test_only_the_nodes_that_differ_are_set(calls):
    g = Graph()
    fixed = g.Softmax(g.Neg(g.ReduceSum(g.input(4, 4, name="fixed"), [0])))
    proto = g.model(g.Mul(g.input("n", 4, name="x"), fixed), g.RandomUniform(shape=[1]))
    model = stepwell.compile(proto, "cuda")
    for rows in range(1, 9):
        calls.clear()
        feeds = {"fixed": noise(4, 4), "x": noise(rows, 4)}
        assert_close([*model.run(feeds).values()][:1], reference(proto, feeds)[:1], 1e-5)
    assert 0 < calls["cuGraphExecKernelNodeSetParams"] < len(model.artifact.program.launches)


def test_copies_change_too_and_long_ones_are_split(scan, calls, monkeypatch):
    monkeypatch.setattr(commands, "MAX_COPY_BYTES", 512)
    for columns in 100, 101, 102:
        calls.clear()
        scan(9, columns)
    assert (calls["cuLaunchKernel"], calls["cuGraphLaunch"]) == (0, 1)
    assert calls["cuGraphExecMemcpyNodeSetParams"] > 4


def test_a_change_that_the_driver_refuses_costs_only_the_graph(scan, calls, monkeypatch):
    refusal = (driver.api().CUresult.CUDA_ERROR_INVALID_VALUE,)
    monkeypatch.setattr(driver.api(), "cuGraphExecMemcpyNodeSetParams", lambda *_: refusal)
    for columns in 100, 101, 102:
        calls.clear()
        scan(9, columns)
    assert calls["cuLaunchKernel"] > calls["cuGraphLaunch"] == 0


def test_long_runs_and_the_graphs_that_are_kept_are_bounded(scan, calls, monkeypatch):
    monkeypatch.setattr(queue, "MAX_COMMANDS", 16)
    monkeypatch.setattr(graphs, "MAX_REMEMBERED_COMMANDS", 64)
    for rows in range(1, 20):
        for columns in 3, 4:
            scan(rows, columns)
    assert calls["cuGraphExecDestroy"] > 0
    assert calls["cuGraphInstantiate"] - calls["cuGraphExecDestroy"] <= 8


def test_the_rounds_of_a_loop_with_waits_each_keep_a_graph(calls):
    text = """<ir_version: 10, opset_import: ["" : 18]>
    g (int64 count, bool go, float[4] x) => (y) {
      y = Loop(count, go, x) <body = step (i, c, v) => (more, w) {
        w = Add(v, v)
        top = ReduceMax <keepdims = 0> (w)
        limit = Constant <value = float {100}> ()
        more = Less(top, limit)
      }>
    }"""
    model = stepwell.compile(onnx.parser.parse_model(text), "cuda")
    graphs_built = 0
    for _ in range(3):
        calls.clear()
        outputs = model.run({"count": 1000, "go": True, "x": np.ones(4, np.float32)})
        assert outputs["y"].tolist() == [128] * 4
        graphs_built += calls["cuGraphInstantiate"]
    assert calls["cuLaunchKernel"] == calls["cuGraphInstantiate"] == 0
    assert calls["cuGraphLaunch"] == graphs_built >= 7
