"""A sum's error does not grow with its length, in any layout or schedule."""

import numpy as np
import pytest
import stepwell
from graphs import TILINGS, Graph, compile_with_tiling, noise
from networks import attention, attention_by_numpy

TENTH = np.float32(0.1)


def only(model, *arrays):
    [y] = model.run({f"x{n}": x for n, x in enumerate(arrays)}).values()
    return y


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("length", [4001, 300_007, "k"])
def test_a_product(tiling, length):
    g, count = Graph(), 300_007 if length == "k" else length
    model = compile_with_tiling(g.model(g.MatMul(g.input(9, length), g.input(length, 20))), tiling)
    y = only(model, np.full((9, count), TENTH), np.ones((count, 20), np.float32))
    np.testing.assert_allclose(y, count * float(TENTH), rtol=4e-6)


@pytest.mark.parametrize("axes", [[0], [1], [0, 1], [0, 2], [0, 1, 2]])
def test_a_reduction_along_any_axes(axes):
    g = Graph()
    model = stepwell.compile(g.model(g.ReduceMean(g.input("a", "b", "c"), axes)))
    for shape in (200_003, 2, 5), (2, 200_003, 5), (3, 1, 700_001), (1, 1, 1):
        np.testing.assert_allclose(only(model, np.full(shape, TENTH)), TENTH, rtol=2e-6)


def test_moments_in_a_blocked_layout():
    g, ones = Graph(), np.ones(16, np.float32)
    copy = g.Conv(g.input(1, 16, "h", "w"), np.diag(ones)[:, :, None, None])
    model = stepwell.compile(g.model(g.InstanceNormalization(copy, ones, 0 * ones)))
    x = np.float32(0.7) + noise(1, 16, 500, 501) * np.float32(0.02)
    wide = x.astype(np.float64)
    wanted = (wide - wide.mean((2, 3), keepdims=True)) / np.sqrt(
        wide.var((2, 3), keepdims=True) + 1e-5
    )
    np.testing.assert_allclose(only(model, x), wanted, atol=2e-5)


def test_infinities_and_overflow_survive_the_blocks():
    g = Graph()
    x = g.input(3, "k")
    model = stepwell.compile(g.model(g.MatMul(x, g.input("k", 16)), g.ReduceSum(x, [1])))
    x = np.ones((3, 9000), np.float32)
    x[0, 5], x[1, ::1000], x[2, ::4000] = -np.inf, 3e38, [np.inf, 1, -np.inf]
    for y in model.run({"x0": x, "x1": np.ones((9000, 16), np.float32)}).values():
        np.testing.assert_array_equal(y[:, 0], np.float32([-np.inf, np.inf, np.nan]))


def test_a_running_sum():
    g = Graph()
    y = only(stepwell.compile(g.model(g.CumSum(g.input("n"), np.int64(0)))), np.full(10**6, TENTH))
    np.testing.assert_allclose(y, np.arange(1, 10**6 + 1) * float(TENTH), rtol=1e-7)


@pytest.mark.parametrize("tiling", TILINGS[:2])
def test_attention_over_many_keys_and_huge_values(tiling):
    g, y = attention(5, "m", size=4)
    model = compile_with_tiling(g.model(y), tiling)
    assert [launch.kernel[:9] for launch in model.artifact.program.launches] == ["attention"]
    feeds = g.feeds(m=30_001)
    np.testing.assert_allclose(
        only(model, *feeds.values()), attention_by_numpy(feeds, "plain"), atol=1e-7
    )
    q, k, v, mask = g.feeds(m=400_000).values()
    for value in TENTH, np.float32(3e38):
        got = only(model, 0 * q, k, np.full_like(v, value), mask)
        np.testing.assert_allclose(got, value, rtol=4e-6)
