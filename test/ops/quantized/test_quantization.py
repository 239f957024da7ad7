"""Linear quantization, quantized products, and packed codes."""

import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, lowered, noise
from onnx.reference import ReferenceEvaluator
from stepwell.ops.quantized.gguf import FORMATS

SIZES = [{"n": 5}, {"n": 1}, {"n": 0}]


def codes(*shape, dtype=np.uint8):
    return np.random.default_rng(1).integers(0, 256, shape).astype(dtype)


def scales(*shape):
    return np.asarray(abs(noise(*shape)) / 50 + 0.01, np.float32)


def check_with_the_standard(g, outputs, feeds):
    """For the ops that onnxruntime does not have."""
    proto = g.model(*outputs)
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(proto).run(None, feeds)
    assert_close(stepwell.compile(proto).run(feeds).values(), expected, 1e-6)


@pytest.mark.parametrize(
    "shape, attributes", [((), {}), ((10,), {"axis": -1}), ((6, 3), {"axis": 1, "block_size": 4})]
)
def test_granularities(shape, attributes):
    g = Graph(21)
    scale, zero = scales(*shape), codes(*shape, dtype=np.int8)
    q = g.QuantizeLinear(g.input(6 if len(shape) == 2 else "n", 10), scale, zero, **attributes)
    g.check(q, g.DequantizeLinear(q, scale, zero, **attributes), sizes=SIZES)


def test_dynamic_quantization_feeds_a_tiled_product():
    g = Graph()
    q, scale, zero = g.DynamicQuantizeLinear(g.input("n", 40), outputs=3)
    y = g.MatMulInteger(q, codes(40, 24) // 2, zero, codes(24) // 2)
    g.check(y, scale, sizes=SIZES[:2])
    g.check(y, scale, feeds={"x0": np.zeros((2, 40), np.float32)})
    module = lowered(g.model(y), "onnx-to-linalg")
    assert "#cpu.register_tile" in str(module)


def test_quantized_convolution_with_groups_padding_and_a_scale_for_each_filter():
    g = Graph(13)
    x = g.input("n", 8, 7, 7, dtype=np.uint8), 0.02, np.uint8(3)
    w = codes(16, 4, 3, 3, dtype=np.int8) // 2, scales(16), np.zeros(16, np.int8)
    y = g.QLinearConv(*x, *w, 0.3, np.uint8(128), codes(16, dtype=np.int32), group=2, pads=[1] * 4)
    g.check(y, feeds={"x0": codes(2, 8, 7, 7)})


def test_scales_must_fit_their_axis():
    g = Graph(21)
    model = stepwell.compile(g.model(g.QuantizeLinear(g.input(2, "n"), scales(4))))
    for size in 1, 5:
        with pytest.raises(stepwell.Error, match="4 scales or zero points for axis 1"):
            model.run({"x0": noise(2, size)})


@pytest.mark.parametrize("word", [2, 12])
@pytest.mark.parametrize("radix, group_size", [(8, 1), (3, 5), (5, 27), (255, 3)])
def test_codes_pack_and_unpack(word, radix, group_size):
    g, form = Graph(29), {"radix": radix, "group_size": group_size, "axis": 0}
    packed = g.Pack(g.input("n", 3, dtype=np.uint8), output_type=word, **form)
    unpacked = g.Unpack(packed, np.int64(61), **form)
    check_with_the_standard(g, [packed, unpacked], {"x0": codes(61, 3) % radix})


@pytest.mark.parametrize("name", FORMATS)
def test_gguf_formats(name):
    g, (length, size, _) = Graph(29), FORMATS[name]
    y = g.DequantizePacked(g.input("n", dtype=np.uint8), format=f"gguf:{name}", shape=[9, length])
    check_with_the_standard(g, [y], {"x0": codes(9 * size)})
