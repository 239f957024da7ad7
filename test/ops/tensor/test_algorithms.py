"""The ops that choose an algorithm by their sizes, against NumPy, on each side of each choice."""

import graphs
import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, noise, slow_but_for


def values(dtype, *shape):
    """With ties, both signs, and the type's extremes."""
    x = np.round(noise(*shape) * 50).astype(dtype)
    info = np.finfo(dtype) if x.dtype.kind == "f" else np.iinfo(dtype)
    x.flat[::97], x.flat[5::101] = info.max, info.min
    return x + dtype(0)


@pytest.mark.parametrize("dtype", slow_but_for([np.float32, np.float64, np.int32], np.float32))
def test_top_k_by_heap_and_by_sorting(dtype):
    g = Graph()
    model = stepwell.compile(
        g.model(*g.TopK(g.input(2, "n", dtype=dtype), g.input(1, dtype=np.int64), outputs=2))
    )
    for length, k in (1, 1), (5000, 7), (5000, 4000), (300, 300), (9, 0):
        x = values(dtype, 2, length)
        places = np.argsort(-x.astype(float), kind="stable")[:, :k]
        got = model.run({"x0": x, "x1": np.int64([k])}).values()
        assert_close(got, [np.take_along_axis(x, places, 1), places], 0)


@pytest.mark.parametrize("k", [1, 4])
def test_a_few_of_the_least_take_passes(k):
    g = Graph()
    model = stepwell.compile(g.model(*g.TopK(g.input(3, "n"), [k], largest=0, outputs=2)))
    assert all(not x.kernel.startswith("routine") for x in model.artifact.program.launches)
    for length in 4, 17, 1001:
        x = values(np.float32, 3, length)
        places = np.argsort(x, kind="stable")[:, :k]
        assert_close(model.run({"x0": x}).values(), [np.take_along_axis(x, places, 1), places], 0)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_unique_with_few_and_with_many_values(dtype):
    g = Graph()
    model = stepwell.compile(g.model(*g.Unique(g.input("n", dtype=dtype), outputs=4)))
    for x in values(dtype, 20000), (np.arange(5000)[::-1] * 2**20).astype(dtype):
        assert_close(model.run({"x0": x}).values(), np.unique(x, True, True, True), 0)


@pytest.mark.slow
def test_determinants_within_a_panel_and_beyond():
    g = Graph()
    model = stepwell.compile(g.model(g.Det(g.input(2, "n", "n", dtype=np.float64))))
    for size in 1, 7, 8, 9, 16, 25, 70:
        x = noise(2, size, size, dtype=np.float64)
        x[1, :, size // 2] = 0
        np.testing.assert_allclose(*model.run({"x0": x}).values(), np.linalg.det(x), 1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("length", [131, 360, 1009, "n"])
def test_fourier_transforms_of_prime_smooth_and_open_lengths(length):
    g = Graph(17)
    model = stepwell.compile(g.model(g.DFT(g.input(2, length, 2, dtype=np.float64))))
    for size in [length] if length != "n" else [1, 2, 3, 64, 97, 1024, 4099]:
        x = noise(2, size, 2, dtype=np.float64)
        [got] = model.run({"x0": x}).values()
        np.testing.assert_allclose(got @ [1, 1j], np.fft.fft(x @ [1, 1j]), atol=1e-10)


FUNCTIONS = {"Exp": np.exp, "Log": np.log, "Tanh": np.tanh, "Sin": np.sin, "Cos": np.cos}


def test_float64_functions_are_within_a_few_units_in_the_last_place():
    scales = (1e-300, 1e-8, 0.3, 2, 20, 700, 8e6, 1e9, 1e200)
    special = [0, -0.0, np.inf, -np.inf, np.nan, 5e-324, 709.78, -745, 1.7e308]
    spread = [noise(500, dtype=np.float64, seed=n) * scale for n, scale in enumerate(scales)]
    x = np.concatenate([*spread, special, 1 + spread[2] / 100, np.arange(999) * np.pi / 2])
    g = Graph()
    name = g.input("n", dtype=np.float64)
    model = stepwell.compile(g.model(*(g.node(op, name) for op in FUNCTIONS)), graphs.TARGET)
    for got, function in zip(model.run({name: x}).values(), FUNCTIONS.values(), strict=True):
        with np.errstate(all="ignore"):
            wanted = function(x)
        finite = np.isfinite(wanted)
        np.testing.assert_array_equal(got[~finite], wanted[~finite])
        np.testing.assert_array_max_ulp(got[finite], wanted[finite], 4)
        np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(wanted[finite]))
