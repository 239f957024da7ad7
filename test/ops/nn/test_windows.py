"""A NaN or an infinity reaches only the outputs whose windows hold it."""

import graphs
import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, lowered, noise
from stepwell.api.modules import open_module
from stepwell.dialects.text import print_ir

WILD = [np.inf, np.nan]


def spoiled(x, place, value):
    copy = x.copy()
    copy[place] = value
    return copy


def run(g, outputs, feeds):
    return list(stepwell.compile(g.model(*outputs), graphs.TARGET).run(feeds).values())


def test_conv_transpose_whose_stride_does_not_divide_the_kernel():
    g = Graph()
    x = g.input(1, 4, "w")
    forms = [(3, 2, 1, 1), (2, 3, 1, 2), (5, 3, 2, 1), (7, 4, 1, 4), (3, 4, 2, 1)]
    outputs = [
        g.ConvTranspose(x, g.weight(4, 3, taps), strides=[stride], dilations=[gap], group=group)
        for taps, stride, gap, group in forms
    ]
    g.check(*outputs, feeds={x: spoiled(noise(1, 4, 6), (0, 1, 2), np.inf)})


def test_conv_transpose_of_an_image_keeps_the_register_tile():
    g = Graph()
    x = g.input(1, 8, 4, 5)
    form = {"strides": [2, 3], "pads": [1, 0, 1, 2], "output_padding": [1, 1]}
    y = g.ConvTranspose(x, g.weight(8, 8, 3, 5), g.weight(8), **form)
    text = str(lowered(g.model(y), "onnx-to-linalg"))
    assert text.count("#cpu.register_tile") == text.count("lin.reduce") == 4
    g.check(y, feeds={x: spoiled(noise(1, 8, 4, 5), (0, 3, 2, 1), np.nan)})


@pytest.mark.parametrize("source", ["initializer", "computed", "input"])
def test_conv_transpose_with_an_infinite_weight(source):
    g, weights = Graph(), spoiled(noise(4, 8, 4, 3, seed=1), (1, 2, 3, 0), np.inf)
    x = g.input(2, 4, 3, 5)
    feeds = g.feeds()
    if source == "input":
        w = g.input(*weights.shape)
        feeds[w] = weights
    else:
        w = g.Neg(weights) if source == "computed" else weights
    y = g.ConvTranspose(x, w, g.weight(16), strides=[2, 1], output_padding=[1, 0], group=2)
    assert "#cpu.register_tile" in str(lowered(g.model(y), "onnx-to-linalg"))
    g.check(y, feeds=feeds)


@pytest.mark.parametrize("unchecked", [0, 1])
def test_conv_transpose_with_an_open_kernel_size(unchecked, tmp_path):
    g = Graph()
    x, w = g.input(1, 4, 5), g.input(4, 2, "taps")
    y = g.ConvTranspose(x, w, strides=[3], group=2)
    text = print_ir(open_module(g.model(y)))
    assert "unchecked_weights = 1" in text
    (tmp_path / "m.mlir").write_text(text.replace("weights = 1", f"weights = {unchecked}"))
    model = stepwell.compile(tmp_path / "m.mlir", graphs.TARGET)
    for taps in 1, 3, 4, 6, 8:
        feeds = {x: spoiled(noise(1, 4, 5), (0, 0, 2), np.inf), w: noise(4, 2, taps)}
        assert_close(model.run(feeds).values(), graphs.reference(g.model(y), feeds))


@pytest.mark.parametrize("wild", WILD)
def test_sampling_at_the_pixels_themselves_copies_them(wild):
    g = Graph(20)
    x, grid, offsets = g.input(1, 1, 5, 5), g.input(1, 5, 5, 2), g.input(1, 2, 5, 5)
    outputs = [
        g.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=1)
        for mode, padding in [("linear", "zeros"), ("linear", "border"), ("cubic", "reflection")]
    ]
    outputs.append(g.DeformConv(x, np.ones((1, 1, 1, 1), np.float32), offsets))
    doubled = g.Resize(
        x, "", np.float32([1, 1, 2, 2]), mode="cubic", coordinate_transformation_mode="asymmetric"
    )
    outputs.append(g.Slice(doubled, [0, 0], [10, 10], [2, 3], [2, 2]))
    image = spoiled(noise(1, 1, 5, 5), (0, 0, [2, 4], [1, 4]), wild)
    units = np.linspace(-1, 1, 5, dtype=np.float32)
    feeds = {
        x: image,
        grid: np.stack(np.meshgrid(units, units), -1)[None],
        offsets: np.zeros((1, 2, 5, 5), np.float32),
    }
    assert_close(run(g, outputs, feeds), [image] * len(outputs))


def test_roi_align_reads_nothing_for_samples_outside_the_image():
    g = Graph(16)
    x, regions = g.input(1, 1, 4, 4), np.float32([[10, 10, 14, 14], [-9, -9, -5, -5]])
    outputs = [g.RoiAlign(x, regions, [0, 0], mode=mode) for mode in ("avg", "max")]
    results = run(g, outputs, {x: np.full((1, 1, 4, 4), np.nan, np.float32)})
    assert_close(results, [np.zeros((2, 1, 1, 1), np.float32)] * 2)


def test_dropout_gives_zero_for_what_it_drops():
    g = Graph()
    x = g.input(64)
    y, mask = run(g, g.Dropout(x, 0.5, True, outputs=2), {x: np.full(64, np.inf, np.float32)})
    assert 0 < mask.sum() < 64
    np.testing.assert_array_equal(y, np.where(mask, np.inf, 0))


def test_pooling_and_col2im():
    g = Graph(19)
    x = g.input(1, 3, 8)
    form = {"strides": [3], "dilations": [2], "pads": [1, 2]}
    outputs = [
        g.AveragePool(x, kernel_shape=[3], **form),
        g.LpPool(x, kernel_shape=[3], **form),
        g.Col2Im(x, [23], [3], **form),
    ]
    g.check(*outputs, feeds={x: spoiled(noise(1, 3, 8), (0, 2, 4), np.inf)})


def test_ignored_labels_and_steps_beyond_a_sequence():
    g = Graph()
    scores, steps = g.input(3, 4), g.input(3, 2, 4)
    weights = g.weight(2, 9, 4), g.weight(2, 9, 3), g.weight(2, 18)
    outputs = [
        g.SoftmaxCrossEntropyLoss(scores, [0, 7, 2], ignore_index=7),
        *g.GRU(
            steps, *weights, np.int32([3, 1]), hidden_size=3, direction="bidirectional", outputs=2
        ),
    ]
    clean = g.feeds()
    feeds = {
        scores: spoiled(clean[scores], 1, np.nan),
        steps: spoiled(clean[steps], (slice(1, 3), 1), np.nan),
    }
    assert_close(run(g, outputs, feeds), graphs.reference(g.model(*outputs), clean))
