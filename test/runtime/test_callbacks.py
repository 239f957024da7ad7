"""An exception from a signal handler, wherever it strikes, spoils neither that run nor the next."""

import signal
from itertools import count

import numpy as np
import pytest
import stepwell
from devices import require_gpu
from graphs import Graph, noise
from interruptions import interrupted
from stepwell.runtime.control import RunOptions


def compiled(target):
    """Three kernels, each of which the result needs, and one of which can fail."""
    if target == "cuda":
        require_gpu()
    g = Graph()
    x = g.Gather(g.input("n", name="x"), g.input("n", dtype=np.int64, name="at"))
    return stepwell.compile(g.model(g.Sub(g.ReduceSum(g.Softmax(x)), g.Softmax(x))), target)


def assert_right(model, x, options=None):
    feeds = {"x": x, "at": np.arange(len(x))}
    [y] = model.run_with(feeds, options or RunOptions()).values()
    np.testing.assert_allclose(y, 1 - np.exp(x) / np.exp(x).sum(), rtol=1e-5)


@pytest.mark.parametrize(
    "target, is_observed",
    [("cuda", False), pytest.param("cuda", True, marks=pytest.mark.slow), ("cpu", True)],
)
def test_an_interruption_at_each_call(target, is_observed):
    model = compiled(target)
    options = RunOptions(observer=(lambda launch, words, run: run()) if is_observed else None)
    assert_right(model, noise(4), options)
    for entry in count():
        x = noise(5 + entry % 11, seed=entry)  # more sizes than there are recordings
        feeds = {"x": x, "at": np.arange(len(x))}
        if not interrupted(lambda feeds=feeds: model.run_with(feeds, options), entry):
            break
        assert_right(model, -x)
    assert entry > 20


def test_an_interrupted_run_keeps_its_error_to_itself():
    model = compiled("cuda")
    assert_right(model, noise(4))

    def fail():
        with pytest.raises(stepwell.Error, match="out of range"):
            model.run({"x": noise(4), "at": np.full(4, 99)})

    for entry in count():
        if not interrupted(fail, entry):
            break
        assert_right(model, noise(4, seed=entry))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a fine timer")
def test_real_signals():
    model = compiled("cuda")
    assert_right(model, noise(4))
    old = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for step in range(200):
            x = noise(5 + step % 11, seed=step)
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-5 + 3e-6 * step)
                assert_right(model, x)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                pass
            assert_right(model, -x)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, old)
