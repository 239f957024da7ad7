"""Resize and Upsample."""

import numpy as np
import pytest
import stepwell
from graphs import Graph, lowered

COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
SIZES = [{"h": 5, "w": 10}, {"h": 2, "w": 7}]


def scales(*values):
    return np.float32([1, 1, *values])


@pytest.mark.parametrize("coordinates", COORDINATES)
def test_each_mode_with_exact_and_rounded_scales(coordinates):
    g = Graph(19)
    x = g.input(1, 2, "h", "w")
    forms = [{"nearest_mode": name} for name in ("round_prefer_floor", "round_prefer_ceil", "ceil")]
    forms += [{"mode": "linear"}]
    outputs = [
        g.Resize(x, "", scales(1.5, 0.7), coordinate_transformation_mode=coordinates, **form)
        for form in forms
    ]
    g.check(*outputs, sizes=SIZES)


@pytest.mark.parametrize("form", [{}, {"mode": "linear", "antialias": 1}, {"mode": "cubic"}])
def test_scales_and_sizes_from_data(form):
    g = Graph(19)
    x, factors, sizes = g.input(1, 2, "h", "w"), g.input(4), g.input(2, dtype=np.int64)
    outputs = [
        g.Resize(x, "", factors, **form),
        g.Resize(x, "", "", sizes, axes=[2, 3], keep_aspect_ratio_policy="not_larger", **form),
    ]
    feeds = g.feeds(h=9, w=6) | {factors: scales(0.4, 2.5), sizes: np.array([6, 5])}
    model = g.check(*outputs, feeds=feeds)
    for bad in 0, -1, np.nan:
        with pytest.raises(stepwell.Error, match="greater than 0"):
            model.run(feeds | {factors: scales(bad, 1)})


def test_sizes_of_another_tensor_in_a_blocked_layout():
    g = Graph()
    x, like = g.conv(g.input("n", 3, "h", "w"), 3, 16), g.input("n", 16, "a", "b")
    y = g.Add(g.Resize(x, "", "", g.Shape(like), mode="linear"), g.Resize(x, "", "", g.Shape(like)))
    g.check(g.conv(y, 16, 4), sizes=[{"n": 2, "h": 3, "w": 5, "a": 7, "b": 4}])


@pytest.mark.parametrize("opset", [7, 9, 10])
def test_old_opsets(opset):
    g = Graph(opset)
    x, modes = g.input(1, 2, "h", "w"), ["nearest", "linear"]
    if opset == 7:
        outputs = [g.Upsample(x, scales=[1.0, 1.0, 2.0, 1.3], mode=mode) for mode in modes]
    elif opset == 9:
        outputs = [g.Upsample(x, scales(2.5, 3), mode=mode) for mode in modes]
    else:
        outputs = [g.Resize(x, scales(s, 1.5), mode=mode) for mode in modes for s in (0.6, 0.75)]
    g.check(*outputs, sizes=SIZES)


@pytest.mark.parametrize("coordinates", COORDINATES[:3])
def test_a_whole_factor_is_a_plain_index(coordinates):
    g = Graph(19)
    x = g.input(1, 2, "h", "w")
    sizes = g.Mul(g.Shape(x), [1, 1, 2, 3])
    y = g.Resize(x, "", "", sizes, coordinate_transformation_mode=coordinates)
    assert "i2/2, i3/3]" in str(lowered(g.model(y), "onnx-to-linalg"))


def test_an_empty_axis_cannot_grow():
    g = Graph()
    model = stepwell.compile(g.model(g.Resize(g.input("w"), "", "", [3], mode="linear")))
    with pytest.raises(stepwell.Error, match="axis of size 0"):
        model.run(g.feeds(w=0))
