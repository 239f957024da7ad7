"""A stream's state stays on the GPU, and its steps are CUDA graphs."""

import gc
import subprocess
import sys
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, noise, reference, slow_but_for
from interruptions import interrupted
from states import MODELS, PlainRuns, assert_same


@cache
def compiled(name):
    case = MODELS[name]()
    return case, stepwell.compile(case.proto, "cuda", carry=case.carry)


def started(name, steps):
    """A stream after some steps, and onnxruntime's runs at the same point."""
    case, model = compiled(name)
    stream = model.stream(case.initial)
    plain = PlainRuns(case, partial(reference, case.proto))
    for n in range(steps):
        assert_same(stream.run(case.step(n)), plain.step(case.step(n)))
    return case, stream, plain


def size_of(arrays):
    return sum(array.nbytes for array in arrays.values())


@pytest.mark.slow
def test_the_tests_of_streams_pass_on_the_gpu():
    tests = Path(__file__).parents[1] / "test_streams.py"
    command = [sys.executable, "-m", "pytest", "-q", "-m", "", "--target", "cuda", tests]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", slow_but_for(MODELS, "scatter", "history"))
def test_no_state_crosses_to_or_from_the_host(name, calls):
    case, stream, plain = started(name, 1)
    for n in range(1, 12):
        calls.clear()
        outputs = stream.run(case.step(n))
        assert calls["bytes up"] == size_of(case.step(n))
        # A wait reads the word for errors, and up to two sizes.
        assert calls["bytes down"] - size_of(outputs) <= 24 * calls["cuStreamSynchronize"] <= 96
        assert_same(outputs, plain.step(case.step(n)))
    calls.clear()
    twin = stream.copy()
    assert calls["bytes up"] == calls["bytes down"] == 0
    assert calls["bytes across"] == (0 if case.axis is None else size_of(plain.state))
    assert_same(twin.state(), plain.state)
    assert calls["bytes down"] == size_of(plain.state)


@pytest.mark.parametrize(
    "name, stretches",
    [("concat", 1), ("history", 1), ("scatter", 2)]
    + [pytest.param(name, 3, marks=pytest.mark.slow) for name in ("grouped", "padded", "buffer")],
)
def test_each_stretch_of_a_step_is_one_graph_launch(name, stretches, calls):
    case, stream, plain = started(name, 9)
    calls.clear()
    steps = range(9, 20)
    for n in steps:
        assert_same(stream.run(case.step(n)), plain.step(case.step(n)))
    assert calls["cuGraphLaunch"] == stretches * len(steps)
    assert calls["cuLaunchKernel"] == 0
    assert calls["cuGraphInstantiate"] <= 1  # for the steps in which the state moves
    assert_same(stream.state(), plain.state)


@pytest.mark.slow
def test_a_growing_state_and_its_arena_are_seldom_moved_and_are_freed(calls):
    g = Graph()
    present = g.Concat(g.input("n", 16, name="past"), g.input(1, 16, name="x"), axis=0)
    weights = g.Softmax(g.ReduceSum(present, [1]), axis=0)
    model = stepwell.compile(
        g.model(g.ReduceMax(weights), present), "cuda", carry={present: "past"}
    )
    stream = model.stream({"past": noise(0, 16)})
    for _ in range(256):
        stream.run({"x": noise(1, 16)})
    assert calls["bytes across"] < 2 * size_of(stream.state())
    assert calls["cuMemAlloc"] < 24
    del model, stream
    gc.collect()
    assert calls["cuMemAlloc"] == calls["cuMemFree"]


@pytest.mark.parametrize("name", slow_but_for(["scatter", "concat"]))
def test_an_interruption_at_each_call_leaves_the_state(name):
    case, first, plain = started(name, 3)
    for entry in count():
        stream = first.copy()
        for _ in range(2):  # an interruption drops the queue, and these make its graphs again
            first.copy().run(case.step(3))
        if not interrupted(partial(stream.run, case.step(3)), entry):
            break
        assert_same(stream.state(), plain.state)
    assert entry > 100


def test_a_run_that_fails_or_times_out_leaves_the_state():
    case, stream, plain = started("scatter", 3)
    with pytest.raises(stepwell.Error, match="node 'lookup'"):
        stream.run(case.step(5) | {"token": np.int64([9])})
    assert_same(stream.state(), plain.state)
    with pytest.raises(stepwell.Error, match="timed out"):
        stream.run(case.step(5), timeout=1e-9)
    assert_same(stream.state(), plain.state)
    assert_same(stream.run(case.step(3), timeout=600), plain.step(case.step(3)))
    assert_same(stream.state(), plain.state)


def test_a_streams_outputs_may_stay_on_the_device():
    case, stream, plain = started("concat", 0)
    kept = [stream.run(case.step(n), keep_on_device=True) for n in range(5)]
    for n, outputs in enumerate(kept):
        assert_same({name: y.numpy() for name, y in outputs.items()}, plain.step(case.step(n)))


@pytest.mark.parametrize("name", ["concat", "scatter", "history"])
def test_plain_runs_take_and_keep_the_state_on_the_device(name):
    case, model = compiled(name)
    [(present, past)] = case.carry.items()
    on_device = on_host = case.initial[past]
    for n in range(4):
        wanted = reference(case.proto, case.step(n) | {past: on_host})
        for _ in range(2):  # the first must not change its input
            outputs = model.run(case.step(n) | {past: on_device}, keep_on_device=True)
            assert_close([array.numpy() for array in outputs.values()], wanted, 1e-5)
        on_device, on_host = outputs[present], wanted[-1]


def test_a_state_of_open_rank_stays_on_the_device(calls):
    g = Graph()
    following = g.Squeeze(g.Neg(g.input("n", 50, name="past")))
    model = stepwell.compile(g.model(following), "cuda", carry={following: "past"})
    stream = model.stream({"past": noise(2, 50)})
    for _ in range(3):
        stream.run({})
    assert calls["bytes up"] == noise(2, 50).nbytes > calls["bytes down"]
    np.testing.assert_array_equal(stream.state()["past"], -noise(2, 50))
