"""Fused attention on the CPU, at sizes that leave tails, with rows in which all is masked."""

import numpy as np
import pytest
import stepwell
from graphs import (
    TILINGS,
    Graph,
    assert_close,
    compile_with_tiling,
    lowered,
    reference,
    slow_but_for,
)
from networks import attention, attention_by_numpy
from stepwell.dialects.module import kernels


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("form", slow_but_for(["plain", "guarded", "op"], "plain"))
def test_one_kernel_for_every_length(form, tiling):
    g, y = attention(size=12, features=21, form=form)
    assert len(kernels(lowered(g.model(y), "onnx-to-linalg,linalg-to-kernels"))) == 1
    model = compile_with_tiling(g.model(y), tiling)
    for n, m in (1, 1), (37, 2), (16, 150), (0, 3):
        feeds = g.feeds(n=n, m=m)
        assert_close(model.run(feeds).values(), [attention_by_numpy(feeds, form)], 1e-5)


def test_a_nan_in_a_key_reaches_the_queries_that_see_it():
    g, y = attention(20, 30)
    feeds = g.feeds()
    feeds["x1"][0, 1, 7, 3] = np.nan
    [got] = compile_with_tiling(g.model(y), "cpu").run(feeds).values()
    assert not np.isnan(got[0, 0]).any()
    np.testing.assert_array_equal(np.isnan(got[0, 1]).all(-1), feeds["x3"][:, 7])


def test_blocks_that_a_mask_hides_are_skipped():
    """A NaN among their values shows it, since a weight of zero would not stop one."""
    g, y = attention("n", "m", form="guarded")
    model = compile_with_tiling(g.model(y), "cpu:x86-64-v3")
    feeds = g.feeds(n=37, m=700)
    feeds["x3"][:, 150:550] = False
    feeds["x3"][5] = False
    feeds["x3"][36, 500] = True  # one key for the very last query
    wanted = attention_by_numpy(feeds, "guarded")
    feeds["x2"][0, :, 340] = np.nan
    assert_close(model.run(feeds).values(), [wanted], 1e-5)


@pytest.mark.parametrize("tiling", slow_but_for(TILINGS, "cpu:x86-64-v3"))
def test_heads_that_share_keys_with_a_causal_mask_and_a_bias(tiling):
    g = Graph(23)
    q = g.input(2, 6, "n", 8)
    k, v = g.input(2, 2, "n", 8), g.input(2, 2, "n", 8)
    y = g.Attention(q, k, v, g.input(1, 6, "n", "n"), is_causal=1)
    assert str(lowered(g.model(y), "onnx-to-linalg")).count("lin.attend") == 1
    g.check(y, sizes=[{"n": n} for n in (1, 5, 300)], tiling=tiling)


def decoding(size=16, transposed=False, heads=6, queries="n"):
    g = Graph(23)
    q = g.input("b", heads, queries, size)
    k = g.input("b", 2, size, "m") if transposed else g.input("b", 2, "m", size)
    k = g.Transpose(k, perm=[0, 1, 3, 2]) if transposed else k
    return g, g.Attention(q, k, g.input("b", 2, "m", size), g.input("b", 1, queries, "m"))


@pytest.mark.parametrize("tiling", slow_but_for(TILINGS, "cpu:x86-64-v3"))
@pytest.mark.parametrize(
    "form",
    slow_but_for(
        [(), (20, True), (128, False, 16), (3, False, 2, 1), (64, False, 10)], (), (20, True)
    ),
    ids=str,
)
def test_a_few_queries_over_keys_in_parts(form, tiling):
    g, y = decoding(*form)
    calls = (1, 1, 1), (1, 1, 5003), (3, 2, 2100), (70, 1, 700), (1, 9, 40)
    g.check(y, sizes=[dict(zip("bnm", call, strict=True)) for call in calls], tiling=tiling)


@pytest.mark.slow
@pytest.mark.parametrize("tiling", TILINGS)
def test_the_largest_heads(tiling):
    g, y = decoding(256, heads=8)
    assert str(lowered(g.model(y), "onnx-to-linalg")).count("lin.attend") == 1
    calls = (1, 1, 1500), (2, 70, 300)
    g.check(y, sizes=[dict(zip("bnm", call, strict=True)) for call in calls], tiling=tiling)


def test_the_parts_are_joined_alike_on_any_number_of_threads():
    g, y = decoding()
    feeds = g.feeds(b=1, n=1, m=20_000)
    feeds["x3"][..., :9000] = -np.inf  # whole parts without a key
    alone, together = (stepwell.compile(g.model(y), threads=threads) for threads in (1, 4))
    wanted = alone.run(feeds)[y]
    assert_close([wanted], reference(g.model(y), feeds))
    for _ in range(50):
        np.testing.assert_array_equal(together.run(feeds)[y], wanted)


@pytest.mark.parametrize("tiling", slow_but_for(TILINGS, "cpu:x86-64-v3"))
def test_blocks_that_a_bias_hides_are_skipped_once_a_key_is_seen(tiling):
    g = Graph()
    q, k, v, bias = g.input(2, "n", 8), g.input(2, 8, "m"), g.input(2, "m", 8), g.input("n", "m")
    y = g.MatMul(g.Softmax(g.Add(g.MatMul(q, k), bias)), v)
    model = compile_with_tiling(g.model(y), tiling)
    feeds = g.feeds(n=150, m=900)
    least = np.finfo(np.float32).min
    feeds[bias][:, :300] = 0.5
    feeds[bias][:, 400:] = least
    feeds[bias][149, 899] = 0
    wanted = reference(g.model(y), feeds)
    clean = feeds[v].copy()
    feeds[v][:, 640] = np.nan
    assert_close(model.run(feeds).values(), wanted, 1e-5)

    # A query from which all keys are hidden takes their mean.
    feeds[v] = clean
    feeds[bias][70] = least
    assert_close(model.run(feeds).values(), reference(g.model(y), feeds), 1e-5)
