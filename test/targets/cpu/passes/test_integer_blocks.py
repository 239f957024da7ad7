"""MatMulNBits at accuracy level 4, against the rounding that the level allows."""

import numpy as np
import pytest
import stepwell
from blocks import Blocks
from graphs import (
    INTEGER_TILINGS,
    Graph,
    assert_close,
    compile_with_tiling,
    lowered,
    reference,
    slow_but_for,
)

ROWS = 1, 3, 4, 23


def check(weights, tiling, rows=ROWS, rounds=True):
    g = Graph()
    y = weights.multiply(g, g.input("n", weights.sizes["K"]))
    model = compile_with_tiling(g.model(y), tiling)
    for count in rows:
        feeds = g.feeds(n=count)
        assert_close(model.run(feeds).values(), [weights.product(feeds["x0"], rounds)], 1e-5)
    return g, model


@pytest.mark.parametrize("tiling", slow_but_for(INTEGER_TILINGS, "cpu:x86-64-v3", "cpu:znver4"))
def test_each_kind_of_processor(tiling):
    check(Blocks(96, 53), tiling, rounds=tiling != "cpu:aarch64")


FORMS = {
    "zero points": {"has_zeros": True},
    "2 bits": {"bits": 2, "has_zeros": True},
    "8 bits": {"bits": 8},
    "blocks of 16": {"block": 16},
    "blocks of 128": {"block": 128},
}


@pytest.mark.parametrize("tiling", slow_but_for(["cpu:znver4", "cpu:x86-64-v3"], "cpu:znver4"))
@pytest.mark.parametrize("form", slow_but_for(FORMS, "zero points"))
def test_each_form_with_a_last_block_that_is_not_full(form, tiling):
    stays_in_floats = (form, tiling) == ("8 bits", "cpu:x86-64-v3")
    check(Blocks(300, 20, **FORMS[form]), tiling, rounds=not stays_in_floats)


def test_sums_of_16_bits_hold_the_largest_products():
    weights = Blocks(256, 8, block=128)
    weights.bytes[:] = 255
    _, model = check(weights, "cpu:x86-64-v3", rows=())
    x = np.float32([[1] * 256, [-1] * 256])
    assert_close(model.run({"x0": x}).values(), [weights.product(x)], 1e-6)


def test_zeros_and_a_nan_stay_in_their_rows():
    g, model = check(Blocks(64, 16), "cpu:x86-64-v3", rows=())
    x = g.feeds(n=4)["x0"]
    x[0] = 0
    x[1, 40] = np.nan
    x[2] *= np.float32(1e-39)
    [y] = model.run({"x0": x}).values()
    assert not y[0].any() and np.isnan(y[1]).all() and np.isfinite(y[2:]).all()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_it_is_as_near_to_the_floats_as_onnxruntime(dtype):
    weights = Blocks(128, 32)
    weights.scales = weights.scales.astype(dtype)
    g = Graph()
    proto = g.model(weights.multiply(g, g.input(9, 128, dtype=dtype)))
    feeds = g.feeds()
    exact = weights.product(feeds["x0"].astype(np.float32), rounds=False)
    [ours] = stepwell.compile(proto).run(feeds).values()
    [theirs] = reference(proto, feeds)
    assert np.linalg.norm(ours - exact) <= 1.1 * np.linalg.norm(theirs - exact)


def test_products_of_one_input_round_it_once():
    g = Graph()
    x = g.input("n", 64)
    outputs = Blocks(64, 16).multiply(g, x), Blocks(64, 32, seed=1).multiply(g, x)
    assert str(lowered(g.model(*outputs), "onnx-to-linalg")).count("math.roundeven") == 1


@pytest.mark.parametrize("tiling", slow_but_for(INTEGER_TILINGS[:2], "cpu:x86-64-v3"))
def test_at_another_level_many_rows_unpack_a_panel_once(tiling):
    weights = Blocks(96, 53, has_zeros=True)
    g = Graph()
    proto = g.model(weights.multiply(g, g.input("n", 96), level=1))
    assert "stage = 3" in str(lowered(proto, "onnx-to-linalg,linalg-to-kernels,select-schedules"))
    model = compile_with_tiling(proto, tiling)
    for feeds in (g.feeds(n=count) for count in (1, 9, 700)):
        assert_close(model.run(feeds).values(), [weights.product(feeds["x0"], False)], 1e-5)
