"""onnxruntime's fused 8-bit ops, against onnxruntime itself."""

import graphs
import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, codes, noise, reference
from onnx import TensorProto, helper

MS = {"domain": "com.microsoft"}
OVERHANGING = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 0, 0], "ceil_mode": 1}
each_type = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def quantized(g, feeds, dtype, *shape, scale=0.03):
    feeds[name := g.input(*shape, dtype=dtype)] = codes(*shape, dtype=dtype, seed=len(feeds))
    return name, scale, dtype(17 + len(feeds))


def assert_same_codes(g, y, feeds):
    """A value that lies between two codes may round either way."""
    [got] = stepwell.compile(g.model(y), graphs.TARGET).run(feeds).values()
    [wanted] = reference(g.model(y), feeds)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    assert np.abs(got.astype(int) - wanted).max() <= 1
    assert np.mean(got != wanted) < 0.01
    assert len(np.unique(wanted)) > 4


@each_type
@pytest.mark.parametrize("op_type", ["QLinearAdd", "QLinearMul"])
def test_arithmetic(op_type, dtype):
    g, feeds = Graph(), {}
    inputs = *quantized(g, feeds, dtype, 3, 9, 20), *quantized(g, feeds, dtype, 9, 1, scale=0.0171)
    assert_same_codes(g, g.node(op_type, *inputs, 0.0613, dtype(40), **MS), feeds)


@each_type
@pytest.mark.parametrize(
    ("op_type", "scale", "attributes"),
    [
        ("QLinearSigmoid", 1 / 256, {}),
        ("QLinearLeakyRelu", 0.0411, {"alpha": 0.1}),
        ("QLinearSoftmax", 1 / 256, {"axis": 1, "opset": 13}),
        ("QLinearSoftmax", 1 / 256, {"axis": 2, "opset": 11}),
        ("QLinearGlobalAveragePool", 0.0317, {}),
        ("QLinearGlobalAveragePool", 0.0317, {"channels_last": 1}),
        ("QLinearAveragePool", 0.0317, {"kernel_shape": [3, 2], "pads": [1, 0, 1, 0]}),
        ("QLinearAveragePool", 0.0317, {"kernel_shape": [2, 3], "channels_last": 1}),
        ("QLinearAveragePool", 0.0317, OVERHANGING),
        ("QLinearAveragePool", 0.0317, OVERHANGING | {"count_include_pad": 1}),
    ],
)
def test_ops_between_codes(op_type, scale, attributes, dtype):
    g, feeds = Graph(), {}
    zero = dtype(np.iinfo(dtype).min + (0 if scale < 0.01 else 100))
    x = quantized(g, feeds, dtype, 2, 12, 5, 6)
    assert_same_codes(g, g.node(op_type, *x, scale, zero, **attributes, **MS), feeds)


@each_type
def test_concat_and_where(dtype):
    g, feeds = Graph(), {}
    a, b = quantized(g, feeds, dtype, 4, 30), quantized(g, feeds, dtype, 4, 30, scale=0.0213)
    assert_same_codes(g, g.QLinearConcat(0.0371, dtype(9), *a, *b, axis=-1, **MS), feeds)
    assert_same_codes(g, g.QLinearWhere(noise(4, 30) > 0, *a, *b, 0.0371, dtype(9), **MS), feeds)


@pytest.mark.parametrize("flags", [{}, {"transA": 1, "transB": 1, "alpha": 0.5}])
def test_gemm(flags):
    g, feeds = Graph(), {}
    x = quantized(g, feeds, np.uint8, 24, 24)
    w = codes(24, 24) // 2, np.abs(noise(24)) / 100 + 0.001, np.zeros(24, np.int8)
    inputs = *x, *w, codes(24).astype(np.int32) * 50
    g.check(g.QGemm(*inputs, **flags, **MS), feeds=feeds)
    assert_same_codes(g, g.QGemm(*inputs, 0.21, np.uint8(120), **flags, **MS), feeds)


def test_gemm_gives_codes_only_with_a_zero_point():
    g, feeds = Graph(), {}
    inputs = *quantized(g, feeds, np.uint8, 9, 24), codes(24, 8) // 2, 0.011, np.int8(0), ""
    g.check(g.QGemm(*inputs, 0.21, **MS), feeds=feeds)
    assert_same_codes(g, g.QGemm(*inputs, "", np.uint8(120), **MS), feeds)


def test_convolution_and_pooling_with_channels_last():
    g, feeds = Graph(), {}
    x, w = quantized(g, feeds, np.uint8, 1, 6, 7, 4), (codes(5, 4, 3, 3) // 2, 0.003, np.int8(0))
    y = g.QLinearConv(*x, *w, 0.0713, np.uint8(120), channels_last=1, **MS)
    assert_same_codes(g, g.NhwcMaxPool(y, kernel_shape=[2, 3], **MS), feeds)


def test_four_bit_weights_that_are_not_prepacked():
    g, form = Graph(), {"K": 48, "N": 4, "block_size": 16, **MS}
    inputs = g.input(3, 48), codes(4, 3, 8, dtype=np.uint8), np.abs(noise(12))
    g.check(g.MatMulNBits(*inputs, weight_prepacked=0, **form))
    with pytest.raises(stepwell.Error, match="weight_prepacked is 1"):
        stepwell.compile(g.model(g.MatMulNBits(*inputs, weight_prepacked=1, **form)))


def test_four_bit_weights_in_groups():
    """Against NumPy, since with g_idx onnxruntime's CPU kernel overlooks packed zero points."""

    def halves(packed):
        return np.stack([packed & 15, packed >> 4], -1).reshape(4, -1).astype(np.float32)

    g, form = Graph(), {"K": 48, "N": 4, "block_size": 16, **MS}
    w, zeros = codes(4, 3, 8, dtype=np.uint8), codes(4, 2, dtype=np.uint8, seed=1)
    scales, groups = np.abs(noise(4, 3)), np.int32(np.arange(48) % 3)
    y = g.MatMulNBits(g.input(3, 48), w, scales, zeros, groups, **form)
    weights = (halves(w) - halves(zeros)[:, groups]) * scales[:, groups]
    got = stepwell.compile(g.model(y), graphs.TARGET).run(g.feeds()).values()
    assert_close(got, [g.feeds()["x0"] @ weights.T])


def test_products_that_give_floats():
    """The weights have 7 bits, or onnxruntime's sums would saturate on AVX2."""
    g, w, scales = Graph(), codes(40, 24) // 2, np.abs(noise(24)) / 100
    x = g.input(2, 5, 40)
    q, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
    first = g.MatMulIntegerToFloat(q, w, scale, scales, zero, np.int8(0), noise(24), **MS)
    g.check(first, g.DynamicQuantizeMatMul(x, w, scales, codes(24) // 32, noise(24), **MS))


@pytest.mark.parametrize("scales", [0.002, np.abs(noise(48)) / 300])
def test_attention(scales):
    g, feeds = Graph(), {}
    x, scale, zero = quantized(g, feeds, np.uint8, 2, 7, 16, scale=0.01)
    inputs = x, codes(16, 48) // 2, noise(48), scale, scales, np.array([7, 4], np.int32), zero
    g.check(g.QAttention(*inputs, num_heads=2, **MS), feeds=feeds)


@pytest.mark.parametrize("shape", [(2,), (2, 32)])
def test_lstm_dequantizes_its_weights(shape):
    g, options = Graph(), {"hidden_size": 8, "direction": "bidirectional"}
    x, w, r, bias = g.input(5, 3, 12), codes(2, 12, 32) // 2, codes(2, 8, 32) // 2, noise(2, 64)
    scale, zero = np.abs(noise(*shape)) / 200 + 0.001, np.zeros(shape, np.int8)
    inputs = x, w, r, bias, "", "", "", "", scale, zero, scale, zero
    proto = g.model(g.DynamicQuantizeLSTM(*inputs, **options, **MS))
    floats = ((m * scale.reshape(2, 1, -1)).transpose(0, 2, 1) for m in (w, r))
    got = stepwell.compile(proto, graphs.TARGET).run(g.feeds()).values()
    assert_close(got, reference(g.model(g.LSTM(x, *floats, bias, **options)), g.feeds()))
    # onnxruntime also rounds the activations to 8 bits.
    assert_close(got, reference(proto, g.feeds()), tolerance=1e-2)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", ["int4", 4, 8])
def test_gather_from_blocks(bits, has_zeros):
    g, scales = Graph(21), noise(10, 4)
    feeds = {g.input(2, 3, dtype=np.int64): np.array([[0, 9, -1], [3, 3, -10]])}
    if bits == "int4":
        for name, values in ("data", codes(10, 64) >> 4), ("zeros", codes(10, 4) >> 4):
            g.weights.append(helper.make_tensor(name, TensorProto.INT4, values.shape, values.flat))
        data, zeros, bits = "data", "zeros", 4
    else:
        data, zeros = (codes(10, size * bits // 8, dtype=np.uint8) for size in (64, 4))
    inputs = data, "x0", scales, zeros if has_zeros else ""
    g.check(g.GatherBlockQuantized(*inputs, block_size=16, bits=bits, **MS), feeds=feeds)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "message"),
    [
        ("QLinearSigmoid", [noise(2), np.uint8(0), 0.1], {}, "one scale or zero point, but got 2"),
        ("QLinearSigmoid", [0.1, np.uint8(0), 0.1], {"beta": 1}, "does not fit this node"),
        ("QLinearAveragePool", [0.1, np.uint8(0), 0.1], {}, "kernel_shape"),
        ("QLinearConcat", [np.uint8(0), 0.1], {"axis": 0}, "its scale and its zero point"),
    ],
)
def test_a_faulty_node_is_named(op_type, inputs, attributes, message):
    g = Graph()
    y = g.node(op_type, g.input(1, 2, 4, dtype=np.uint8), *inputs, name="bad", **attributes, **MS)
    with pytest.raises(stepwell.Error, match=f"'bad'.*{message}"):
        stepwell.compile(g.model(y))
