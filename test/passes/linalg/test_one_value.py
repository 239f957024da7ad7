"""A float16 or bfloat16 tensor has one value, whatever is fused, stored or returned."""

import graphs
import ml_dtypes
import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, noise
from onnx import TensorProto, helper
from stepwell.driver.pipelines import optional_passes

HALVES = [np.float16, ml_dtypes.bfloat16]


def run(g, outputs, feeds, **options):
    return list(stepwell.compile(g.model(*outputs), graphs.TARGET, **options).run(feeds).values())


@pytest.mark.parametrize("dtype", HALVES)
def test_comparisons_and_selections_see_the_rounded_values(dtype):
    g, x, scale = Graph(24), (noise(8, 40) * 9).astype(dtype), np.array(0.3, dtype)
    source = g.input("n", 40, dtype=dtype)
    p = g.Mul(source, scale)
    least_of_top = g.ReduceMin(g.TopK(p, [5], outputs=2)[0], [1])
    outputs = [
        g.Equal(p, g.ReduceMax(p, [1])),
        g.IsNaN(g.Sqrt(g.Sub(p, g.ReduceMin(p, [1])))),
        g.Less(p, least_of_top),
        g.ArgMax(g.Add(g.Mul(source, scale), np.array(500, dtype)), axis=1, keepdims=0),
        g.Cast(g.Div(source, scale), to=TensorProto.FLOAT),
        g.Floor(g.Mul(g.Div(source, scale), np.array(7, dtype))),
    ]
    rounded = (x * scale).astype(np.float32)
    wanted = [
        rounded == rounded.max(1, keepdims=True),
        np.zeros(x.shape, bool),
        rounded < np.sort(rounded)[:, -5:-4],
        (x * scale + dtype(500)).astype(np.float32).argmax(1),
        (x / scale).astype(np.float32),
        np.floor(x / scale * dtype(7)),
    ]
    assert_close(run(g, outputs, {"x0": x}), wanted, 0)


def test_an_overflow_is_seen_whether_or_not_the_tensor_is_returned():
    g, x = Graph(20), np.float16([1, 300, -300])
    source = g.input(3, dtype=np.float16)
    square = g.Mul(source, source)
    is_infinite = g.IsInf(g.Mul(square, np.float16(0.5)))
    for outputs in [is_infinite], [is_infinite, square]:
        assert run(g, outputs, {"x0": x})[0].tolist() == [False, True, True]


@pytest.mark.parametrize("dtype", HALVES)
def test_no_optional_pass_changes_an_elementwise_result(dtype):
    g, x = Graph(24), noise(5, 33).astype(dtype)
    p = g.Mul(g.Exp(g.input(5, 33, dtype=dtype)), np.array(0.7, dtype))
    y = g.Div(g.Tanh(g.Sub(p, g.ReduceMin(g.Mul(p, p), [0]))), np.array(0.3, dtype))
    assert_close(run(g, [y], {"x0": x}), run(g, [y], {"x0": x}, disable=optional_passes()), 0)


def test_the_squares_of_a_spelled_out_norm_do_not_overflow():
    g, x = Graph(18), (noise(4, 64) * 3000).astype(np.float16)
    source = g.input(4, 64, dtype=np.float16)
    y = g.Div(source, g.Sqrt(g.ReduceMean(g.Mul(source, source), [1])))
    wide = x.astype(np.float64)
    wanted = wide / np.sqrt((wide * wide).mean(1, keepdims=True))
    assert_close(run(g, [y], {"x0": x}), [wanted.astype(np.float16)], 1e-3)


def test_a_bias_is_added_before_the_sum_is_rounded():
    g = Graph(18)
    x, ones = g.input(1, 3, dtype=np.float16), np.ones((3, 1), np.float16)
    product = g.Gemm(x, ones, np.float16([-1]))
    window = g.Conv(g.Reshape(x, [1, 3, 1]), ones[None], np.float16([-1]))
    outputs = [g.Equal(y, np.float16(2048)) for y in (product, window)]
    assert all(y.all() for y in run(g, outputs, {"x0": np.float16([[2047, 1, 1]])}))


def test_a_cast_of_attention_weights_still_rounds():
    g = Graph(24)
    q, k, v = (g.input(1, 1, 8, 8) for _ in range(3))
    weights = g.Softmax(g.MatMul(q, k))
    narrow = helper.np_dtype_to_tensor_dtype(np.dtype(ml_dtypes.float8_e4m3fn))
    y = g.MatMul(g.Cast(g.Cast(weights, to=narrow), to=TensorProto.FLOAT), v)
    assert_close(run(g, [y], g.feeds()), run(g, [y], g.feeds(), disable=["fuse-attention"]), 1e-6)
