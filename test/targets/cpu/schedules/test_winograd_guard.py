"""Winograd's filtering keeps apart what the model keeps apart."""

import functools

import numpy as np
import pytest
import stepwell
from graphs import TILINGS, Graph, compile_with_tiling, noise, slow_but_for
from numpy.lib.stride_tricks import sliding_window_view
from stepwell.instruments.profile import profile

CHANNELS = 16
LEARNED = noise(20, CHANNELS, 3, 3, seed=1)


def exact_conv(x, w, pads=(1, 1, 1, 1)):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    windows = sliding_window_view(padded, w.shape[2:], axis=(2, 3))
    with np.errstate(invalid="ignore"):
        return np.einsum("nchwij,ocij->nohw", windows, w.astype(np.float64))


def compiled(w, tiling="cpu", pads=(1, 1, 1, 1), tile=4):
    g = Graph()
    proto = g.model(g.Conv(g.input("n", CHANNELS, "h", "w"), w, pads=pads))
    passes = f"onnx-to-linalg{{tile={tile}}},linalg-to-kernels,kernels-to-loops"
    model = compile_with_tiling(proto, tiling, passes)
    assert any(launch.kernel.startswith("winograd") for launch in model.artifact.program.launches)
    return model


@functools.cache
def learned(tiling):
    return compiled(LEARNED, tiling)


def plain_tiles(model, x):
    return sum(row.plain_tiles for row in profile(model, {"x0": x}, seconds=0).rows)


def assert_within_own_terms(model, x, w, pads=(1, 1, 1, 1), bound=2e-5):
    [got] = model.run({"x0": x}).values()
    wanted, terms = exact_conv(x, w, pads), exact_conv(abs(x), abs(w), pads)
    finite = np.isfinite(wanted)
    np.testing.assert_array_equal(got[~finite], wanted[~finite])
    assert (abs(got[finite] - wanted[finite]) <= bound * terms[finite]).all()


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("value", [1e8, -3e38, np.inf, np.nan])
def test_an_outlier_stays_in_its_windows(tiling, value):
    x = noise(2, CHANNELS, 13, 18)
    x[1, 5, 6, 9] = x[0, 0, 12, 17] = value
    assert_within_own_terms(learned(tiling), x, LEARNED)
    assert plain_tiles(learned(tiling), x) in range(2, 6)


@pytest.mark.parametrize("tiling", TILINGS)
def test_a_window_of_zeros_gives_zero_and_an_impulse_gives_the_weights(tiling):
    x = noise(1, CHANNELS, 17, 22)
    x[:, :, 3:9, 5:14] = 0
    x[:, :, 11:, :] *= 1e-12
    assert_within_own_terms(learned(tiling), x, LEARNED)
    impulse = np.zeros_like(x)
    impulse[0, 3, 6, 6] = 1
    assert_within_own_terms(learned(tiling), impulse, LEARNED, bound=0)


@pytest.mark.parametrize("tiling", TILINGS)
def test_ordinary_inputs_are_filtered_to_their_edges(tiling):
    for x in np.maximum(noise(2, CHANNELS, 13, 18), 0), np.zeros((1, CHANNELS, 5, 1), np.float32):
        assert plain_tiles(learned(tiling), x) == 0


@pytest.mark.parametrize("tiling", TILINGS)
def test_one_hot_pixels_take_plain_sums(tiling):
    labels = np.random.default_rng(0).integers(CHANNELS, size=(1, 8, 12))
    x = np.eye(CHANNELS, dtype=np.float32)[labels].transpose(0, 3, 1, 2)
    assert plain_tiles(learned(tiling), x) == 6
    assert_within_own_terms(learned(tiling), x[..., :1, :1], LEARNED, bound=0)


def test_a_large_channel_with_small_weights_hides_no_outlier():
    x, w = noise(1, CHANNELS, 12, 12), LEARNED.copy()
    x[:, 0] += 1e9
    w[:, 0] *= 1e-9
    model = compiled(w)
    assert plain_tiles(model, x) == 0
    x[0, 1, 5, 5] = 1e7
    assert_within_own_terms(model, x, w)


def test_a_window_that_lies_in_the_padding_gives_zero():
    pads = (3, 0, 1, 4)
    model = compiled(LEARNED, pads=pads)
    for height, width in (9, 10), (1, 1), (0, 2):
        assert_within_own_terms(model, noise(1, CHANNELS, height, width), LEARNED, pads)


def with_filter(one):
    w = LEARNED.copy()
    w[7] = one
    return w


DESIGNED = {
    "whole numbers": np.round(LEARNED * 3),
    "large whole numbers": np.round(LEARNED * 30000),
    "sixteenths": with_filter(np.round(LEARNED[7] * 100) / 16),
    "few values": with_filter(np.sign(LEARNED[7]) * np.float32(0.1)),
    "many zeros": with_filter(np.where(abs(LEARNED[7]) < 0.3, 0, LEARNED[7])),
    "many near zeros": with_filter(LEARNED[7] * np.where(abs(LEARNED[7]) < 0.3, 1e-6, 1)),
    "one channel": with_filter(LEARNED[7] * np.float32([1] + [1e-7] * 15)[:, None, None]),
    "one tap": with_filter(LEARNED[7] * np.float32([1e7, 1, 1])),
}


@pytest.mark.parametrize("kind", slow_but_for(DESIGNED, "whole numbers"))
def test_designed_weights_take_plain_sums(kind):
    w, x = DESIGNED[kind], np.round(noise(1, CHANNELS, 8, 12) * 3)
    model = compiled(w)
    assert plain_tiles(model, x) == 6
    assert_within_own_terms(model, x, w, bound=0 if "whole" in kind else 1e-6)


def test_dead_filters_and_channels_are_no_design():
    w = with_filter(0)
    w[3] *= 1e-12
    w[:, 2] *= 1e-12
    assert plain_tiles(compiled(w), noise(1, CHANNELS, 8, 12)) == 0


def test_a_causal_convolution_does_not_see_the_future():
    g = Graph()
    model = stepwell.compile(
        g.model(g.Conv(g.input(1, 128, "t"), g.weight(128, 128, 3), pads=[2, 0]))
    )
    x, other = noise(1, 128, 300), noise(1, 128, 300, seed=1)
    other[..., :150] = x[..., :150]
    [first], [second] = model.run({"x0": x}).values(), model.run({"x0": other}).values()
    np.testing.assert_array_equal(first[..., :150], second[..., :150])


def test_only_the_causal_axis_is_left_unmixed():
    pads = (2, 1, 0, 1)
    model = compiled(LEARNED, pads=pads)
    x, other = noise(1, CHANNELS, 12, 12), noise(1, CHANNELS, 12, 12, seed=1)
    other[:, :, :6] = x[:, :, :6]
    [first], [second] = model.run({"x0": x}).values(), model.run({"x0": other}).values()
    np.testing.assert_array_equal(first[:, :, :6], second[:, :, :6])
    assert_within_own_terms(model, x, LEARNED, pads)
