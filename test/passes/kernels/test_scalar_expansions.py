"""The values that `approximate-math` and `expand-narrow-types` compute."""

import math

import graphs
import ml_dtypes
import numpy as np
import pytest
import stepwell
from graphs import Graph, compile_with_tiling
from onnx import TensorProto

SPECIAL = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1e-30, -1e-30, 88.7, 89, -104, 3e38, -3e38])


@pytest.mark.parametrize(
    "op, exact, tolerance",
    [
        ("Exp", np.exp, 3e-7),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x)), 1e-6),
        ("Tanh", np.tanh, 5e-7),
        ("Erf", np.vectorize(math.erf), 5e-7),
        *((op, getattr(np, op.lower()), 5e-7) for op in ("Log", "Sin", "Cos", "Tan")),
        *((op, getattr(np, f"arc{op[1:]}"), 5e-7) for op in ("Asin", "Acos", "Atan")),
        *((op, getattr(np, f"arc{op[1:]}"), 5e-7) for op in ("Asinh", "Acosh", "Atanh")),
        ("Sinh", np.sinh, 1e-6),
        ("Elu", lambda x: np.where(x < 0, np.expm1(x), x), 5e-7),
        ("Softplus", lambda x: np.logaddexp(x, 0), 1e-6),
    ],
)
def test_polynomials_are_accurate_over_the_whole_range(op, exact, tolerance):
    g = Graph()
    model = stepwell.compile(g.model(g.node(op, g.input("n"))))
    spans = [np.linspace(-limit, limit, 20001) for limit in (0.01, 10, 110)]
    x = np.concatenate([SPECIAL, *spans, np.geomspace(1e-44, 3e38, 2001)]).astype(np.float32)
    [y] = model.run({"x0": x}).values()
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(y, expected, rtol=tolerance, atol=1e-38)
    np.testing.assert_array_equal(y[:5], expected[:5])
    has_sign = ~np.isnan(expected[:2])  # that of a NaN is up to the C library
    np.testing.assert_array_equal(np.signbit(y[:2])[has_sign], np.signbit(expected[:2])[has_sign])


def near_quarter_turns():
    """For each exponent, the float32 that are nearest to a multiple of pi/2."""
    angles = []
    for exponent in range(-23, 105):
        # Euclid's algorithm on the distances: each mantissa comes nearer than the one before.
        def distance(mantissa, exponent=exponent):
            return abs(math.atan(math.tan(math.ldexp(mantissa, exponent + 1)))) / 2

        previous, mantissa, gap = 0, 1, math.pi / 2
        while mantissa < 2**24:
            angles.append(math.ldexp(mantissa, exponent))
            steps = int(gap / distance(mantissa))
            previous, mantissa, gap = mantissa, previous + steps * mantissa, distance(mantissa)
    return np.float32(angles)


@pytest.mark.parametrize("tiling", [None, "cpu:aarch64"])
def test_angles_of_every_size_lose_nothing_near_the_zeros_and_poles(tiling):
    g = Graph()
    x = g.input("n")
    proto = g.model(g.Sin(x), g.Cos(x), g.Tan(x))
    model = compile_with_tiling(proto, tiling) if tiling else stepwell.compile(proto, graphs.TARGET)
    hard = near_quarter_turns()
    assert abs(np.cos(hard.astype(np.float64))).min() < 2e-9
    angles = np.random.default_rng(0).permutation(np.concatenate([hard, -hard]))
    results = model.run({x: angles}).values()
    for y, exact in zip(results, (np.sin, np.cos, np.tan), strict=True):
        np.testing.assert_allclose(y, exact(angles.astype(np.float64)), rtol=5e-7)


def test_powers_round_correctly_and_follow_the_special_cases():
    g = Graph()
    model = stepwell.compile(g.model(g.Pow(g.input("n", 1), g.input("m"))))
    edges = [0, 0.5, 1, 2, 3, 7.3, 1e-40, 1e30, np.inf, np.nan]
    values = np.float32([*edges, *np.negative(edges), *np.linspace(0.01, 12, 100)])
    [y] = model.run({"x0": values[:, None], "x1": values}).values()
    with np.errstate(all="ignore"):
        expected = (values[:, None].astype(np.float64) ** values).astype(np.float32)
    np.testing.assert_allclose(y, expected, rtol=1.2e-7, atol=1.5e-45)
    assert (y[4, 3], y[3, 4], y[13, 4]) == (9, 8, -8)


@pytest.mark.parametrize(
    "dtype, code, target",
    [
        (np.float16, TensorProto.FLOAT16, "cpu"),
        (np.float16, TensorProto.FLOAT16, "cpu:x86-64-v2"),
        (ml_dtypes.bfloat16, TensorProto.BFLOAT16, "cpu"),
    ],
)
def test_narrow_floats_convert_exactly(dtype, code, target):
    g = Graph()
    narrowed = g.Cast(g.input("n"), to=code)
    widened = g.Cast(g.input("m", dtype=dtype), to=TensorProto.FLOAT)
    round_trip = g.Cast(g.Cast("x0", to=code), to=TensorProto.FLOAT)
    model = compile_with_tiling(g.model(narrowed, widened, round_trip), target)
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        exact = every.astype(np.float32)
        ties = (exact[1:] / 2 + exact[:-1] / 2).astype(np.float32)
        x = np.concatenate([SPECIAL, exact, ties, np.nextafter(ties, 0), np.float32([65520])])
        rounded = x.astype(dtype).astype(np.float32)
        results = [y.astype(np.float32) for y in model.run({"x0": x, "x1": every}).values()]
    for result, expected in zip(results, [rounded, exact, rounded], strict=True):
        np.testing.assert_array_equal(result, expected)
        np.testing.assert_array_equal(*(np.signbit(v[~np.isnan(v)]) for v in (result, expected)))


def test_float16_sums_accumulate_in_float32():
    g = Graph()
    x = g.input(1, 5000, dtype=np.float16)
    model = stepwell.compile(g.model(g.ReduceSum(x), g.MatMul(x, np.ones((5000, 2), np.float16))))
    total, products = model.run({"x0": np.ones((1, 5000), np.float16)}).values()
    assert (total.tolist(), products.tolist()) == ([[5000]], [[5000, 5000]])


def test_booleans_are_stored_as_bytes():
    g = Graph()
    x, mask = g.input(37), g.input(37, dtype=bool)
    g.check(g.And(g.Greater(x, 0.0), g.Not(mask)), g.Where(mask, x, 2.0))
