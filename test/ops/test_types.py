"""The narrow element types, and the casts between types."""

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph
from onnx import TensorProto
from stepwell import dtypes

FLOATS = [t for t in dtypes.ALL if t.format and t.bits <= 8 and t is not dtypes.f8e8m0]
INTEGERS = [dtypes.i4, dtypes.u4, dtypes.i2, dtypes.u2]


def run(g, outputs, **feeds):
    return list(stepwell.compile(g.model(*outputs)).run(feeds).values())


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(*(np.signbit(v[~np.isnan(v)]) for v in (actual, expected)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_code_and_every_tie_converts_as_in_ml_dtypes(dtype):
    every = np.arange(2**dtype.bits, dtype=np.uint8).view(dtype.numpy)
    with np.errstate(all="ignore"):
        exact = every.astype(np.float32)
        ties = exact[1:] / 2 + exact[:-1] / 2
        far = np.float32([np.inf, -np.inf, np.nan, 1e30, -1e-30, dtype.format.greatest * 1.04])
        x = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), far])
        rounded = x.astype(dtype.numpy)
    g = Graph(28)
    narrowed = g.Cast(g.input("n"), to=dtype.onnx_code, saturate=0)
    widened = g.Cast(g.input("m", dtype=dtype.numpy), to=TensorProto.FLOAT)
    folded = g.Cast(far, to=dtype.onnx_code, saturate=0)
    results = run(g, [narrowed, widened, folded], x0=x, x1=every)
    for result, expected in zip(results, [rounded, exact, rounded[-len(far) :]], strict=True):
        assert_same(result, expected)


@pytest.mark.parametrize(
    "mode, saturate, expected",
    [
        ("up", 1, [2.0**-127, 2.0**-126, 2, 2, 4, 2.0**127, np.nan]),
        ("down", 1, [2.0**-127, 2.0**-127, 1, 1, 4, 2.0**127, np.nan]),
        ("nearest", 0, [np.nan, 2.0**-127, 1, 2, 4, np.nan, np.nan]),
    ],
)
def test_powers_of_two_round_as_asked(mode, saturate, expected):
    g, x = Graph(25), np.float32([0, 1.25 * 2.0**-127, 1.25, 1.5, 4, np.inf, np.nan])
    attributes = {"to": TensorProto.FLOAT8E8M0, "round_mode": mode, "saturate": saturate}
    for y in run(g, [g.Cast(source, **attributes) for source in (g.input(7), x)], x0=x):
        np.testing.assert_array_equal(y.astype(np.float64), expected)


def test_small_integers_wrap_around():
    g, x = Graph(25), np.arange(-20, 20, dtype=np.int32)
    sources = g.input(40, dtype=np.int32), x
    outputs = [g.Cast(source, to=dtype.onnx_code) for dtype in INTEGERS for source in sources]
    for n, y in enumerate(run(g, outputs, x0=x)):
        least, greatest = INTEGERS[n // 2].limits
        np.testing.assert_array_equal(y.astype(int), (x - least) % (greatest - least + 1) + least)


def test_packed_weights_are_read_from_external_files(tmp_path):
    g = Graph(28)
    types = dtypes.i4, dtypes.u2, dtypes.f6e3m2
    weights = [(np.arange(101) % 4).astype(dtype.numpy) for dtype in types]
    proto, path = g.model(*(g.Cast(w, to=TensorProto.FLOAT) for w in weights)), tmp_path / "m.onnx"
    onnx.save(proto, path, save_as_external_data=True, size_threshold=0)
    for y in stepwell.compile(path).run({}).values():
        np.testing.assert_array_equal(y, np.arange(101) % 4)


def test_bit_cast_reaches_narrow_floats():
    g, bits = Graph(26), np.arange(0, 2**16, 7, dtype=np.uint16)
    as_float = g.BitCast(g.input("n", dtype=np.uint16), to=TensorProto.BFLOAT16)
    y, back = run(g, [as_float, g.BitCast(as_float, to=TensorProto.INT16)], x0=bits)
    np.testing.assert_array_equal(y.view(np.uint16), bits)
    np.testing.assert_array_equal(back.view(np.uint16), bits)


@pytest.mark.parametrize(
    "op, attributes, message",
    [
        ("BitCast", {"to": TensorProto.STRING}, "string"),
        ("Cast", {"to": TensorProto.COMPLEX64}, "complex64"),
        ("Cast", {"to": 1, "round_mode": "even"}, "not one of up, nearest, down"),
        ("BitCast", {"to": TensorProto.INT16}, "must have the input's 32"),
    ],
)
def test_refusals(op, attributes, message):
    g = Graph(26)
    with pytest.raises(stepwell.Error, match=message):
        stepwell.compile(g.model(g.node(op, g.input(3), **attributes)))
