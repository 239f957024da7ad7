"""Time limits and Ctrl-C end a run, name its node, and leave the model usable."""

import signal
import threading

import numpy as np
import onnx
import pytest
import stepwell
from devices import require_gpu
from graphs import Graph, noise

COUNTING = """<ir_version: 10, opset_import: ["" : 18]>
g (int64 count, float[4] x) => (float[4] y) {{
  [forever] y = Loop(count, "", x) <body = step (int64 i, bool go, float[4] v) => (bool on, w) {{
    on = Identity(go)
    w = {op}(v)
  }}>
}}"""


def counting(op="Neg", target="cpu"):
    return stepwell.compile(onnx.parser.parse_model(COUNTING.format(op=op)), target)


def assert_works(model):
    assert model.run({"count": 2, "x": np.float32([1, 2, 3, 4])})["y"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("op, target", [("Neg", "cpu"), ("Identity", "cpu"), ("Neg", "cuda")])
def test_an_endless_loop_times_out(op, target):
    if target == "cuda":
        require_gpu()
    model = counting(op, target)
    with pytest.raises(stepwell.Error, match=r"timed out after 0.05 s, in .*node 'forever'"):
        model.run({"count": 2**62, "x": noise(4)}, timeout=0.05)
    assert_works(model)


def test_a_timeout_names_the_kernel_and_the_loop_around_it():
    with pytest.raises(stepwell.Error, match=r"s, in node 'Neg->w', inside node 'forever'$"):
        counting().run({"count": 2**62, "x": noise(4)}, timeout=0.05)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_kernel_stops_between_its_tasks(threads):
    g = Graph()
    x = g.input("n")
    pairs = g.Mul(g.Unsqueeze(x, [1]), x)
    y = g.node("ReduceSum", g.Sin(pairs), [1], name="total")
    model = stepwell.compile(g.model(y), threads=threads)
    with pytest.raises(stepwell.Error, match=r"timed out .* in node 'total'"):
        model.run({x: noise(2_000_000)}, timeout=0.05)  # it would take hours
    assert model.run({x: np.zeros(3, np.float32)}, timeout=600)[y].tolist() == [[0]] * 3


def pairs(g):
    x = g.input("n")
    return g.ReduceMax(g.Sin(g.Mul(g.Unsqueeze(x, [1]), x)), name="long")


@pytest.mark.parametrize("threads", [1, 2])
def test_one_endless_task_times_out(threads):
    g = Graph()
    model = stepwell.compile(g.model(y := pairs(g)), threads=threads)
    with pytest.raises(stepwell.Error, match=r"timed out .* in node 'long'"):
        model.run(g.feeds(n=2_000_000), timeout=0.05)  # it would take hours
    assert model.run({"x0": np.zeros(3, np.float32)})[y].item() == 0


@pytest.mark.parametrize("threads", [1, 2])
def test_an_endless_routine_times_out(threads):
    """The calling thread's own task, that of the first class, is soon over."""
    g = Graph()
    boxes, scores = g.input(1, "n", 4), g.input(1, 2, "n")
    y = g.NonMaxSuppression(boxes, scores, [10**9], [np.float32(0.5)], [np.float32(0)], name="long")
    model = stepwell.compile(g.model(y), threads=threads)
    apart = np.arange(0, 2e6, 2, np.float32)[None, :, None] + np.float32([0, 0, 1, 1])
    by_class = np.float32([[[-1], [1]]]).repeat(apart.shape[1], axis=2)
    with pytest.raises(stepwell.Error, match=r"timed out .* in node 'long'"):
        model.run({boxes: apart, scores: by_class}, timeout=0.5)


def interrupt(model, feeds):
    """Returns the note that names the place."""
    if threading.current_thread() is not threading.main_thread():
        pytest.fail("signals reach only the main thread")
    ctrl_c = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            ctrl_c.start()
            model.run(feeds)
    finally:
        ctrl_c.cancel()
        signal.signal(signal.SIGINT, old)
    return caught.value.__notes__[0]


def test_ctrl_c_names_the_node():
    model = counting()
    assert_works(model)
    assert "node 'forever'" in interrupt(model, {"count": 2**62, "x": noise(4)})
    assert_works(model)


def test_ctrl_c_ends_an_endless_task():
    g = Graph()
    model = stepwell.compile(g.model(pairs(g)))
    model.run(g.feeds(n=3))
    assert "node 'long'" in interrupt(model, g.feeds(n=2_000_000))


@pytest.mark.parametrize("timeout", [0, -1, "1", float("nan")])
def test_a_timeout_is_a_positive_number(timeout):
    with pytest.raises(stepwell.Error, match="positive number of seconds"):
        counting().run({"count": 1, "x": noise(4)}, timeout=timeout)
