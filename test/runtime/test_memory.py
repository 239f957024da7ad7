"""A model keeps the memory that its calls need again, and no more."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import stepwell
from graphs import Graph
from stepwell.runtime import idle
from stepwell.runtime.control import RunOptions

MIB = 1 << 20
LARGE, SMALL = 2048, 4  # an arena has a square of this many floats, or two


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(idle._sweeper, "watch", lambda shelf: None)
    g = Graph()
    x = g.input("n")
    square = g.Mul(g.Unsqueeze(x, [1]), x)
    return stepwell.compile(g.model(g.ReduceMax(square)), disable=["fuse"], threads=1)


def run(model, size, observer=None):
    [y] = model.run_with(
        {"x0": np.full(size, 2, np.float32)}, RunOptions(observer=observer)
    ).values()
    assert y.item() == 4


def arenas(model):
    return [context.call.arena_bytes // MIB for context, _ in model._executable._idle._entries]


def run_at_once(model, count):
    barrier = threading.Barrier(count)

    def in_step(launch, arguments, run_kernel):
        barrier.wait()
        run_kernel()

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda _: run(model, LARGE, in_step), range(count)))


def resident():
    return psutil.Process().memory_info().rss / MIB


def test_a_small_call_gives_back_the_pages_of_a_large_one(model):
    run(model, LARGE)
    [size], before = arenas(model), resident()
    run(model, SMALL)
    assert size >= 16
    assert arenas(model) == [0]
    if sys.platform != "darwin":  # which counts such pages until it needs them
        assert before - resident() > size - 4


@pytest.mark.parametrize("small_calls", [0, 1, 10])
def test_large_calls_that_keep_coming_keep_their_arena(model, small_calls):
    kept = []
    for _ in range(5):
        run(model, LARGE)
        for _ in range(small_calls):
            run(model, SMALL)
        kept += arenas(model)
    assert min(kept[1:]) >= 16
    for _ in range(17):
        run(model, SMALL)
    assert arenas(model) == [0]


def test_small_calls_shrink_the_arenas_of_all_that_ran_at_once(model):
    run_at_once(model, 3)
    assert len(arenas(model)) == 3
    for _ in range(3):
        run(model, SMALL)
    assert arenas(model) == [0, 0, 0]


def test_a_sweep_drops_only_what_was_idle_since_the_last(model):
    run_at_once(model, 3)
    shelf = model._executable._idle
    shelf.sweep()
    run(model, LARGE)
    shelf.sweep()
    assert len(arenas(model)) == 1
    run(model, SMALL)
    run(model, SMALL)
    assert not shelf.sweep()
    assert arenas(model) == [0]


def test_an_idle_model_gives_its_arena_back(model, monkeypatch):
    monkeypatch.setattr(idle, "_sweeper", idle._Sweeper())
    monkeypatch.setattr(idle, "SWEEP_SECONDS", 0.01)
    others = set(threading.enumerate())
    run(model, LARGE)
    for sweeper in set(threading.enumerate()) - others:
        sweeper.join(60)
    assert arenas(model) == []
    run(model, LARGE)
