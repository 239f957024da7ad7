"""GridSample, AffineGrid and the ops on regions of interest."""

import numpy as np
import pytest
import stepwell
from graphs import Graph

REGIONS = np.float32([[0, 0, 9, 7], [2.5, 1, 3, 1.2], [-6, -4, 30, 25], [40, 40, 50, 50]])


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample_of_opset_16_far_outside_the_image(padding):
    g = Graph(16)
    x, grid = g.input("n", 3, "h", "w"), g.Mul(g.input("n", 4, "k", 2), 3.5)
    outputs = [
        g.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=align)
        for mode, align in [("bilinear", 0), ("bilinear", 1), ("nearest", 0), ("bicubic", 1)]
    ]
    model = g.check(*outputs, sizes=[{"n": 2, "h": 5, "w": 4, "k": 9}])
    for wild in np.nan, np.inf, -1e30:
        feeds = g.feeds(n=1, h=2, w=2, k=3)
        model.run(feeds | {"x1": np.full_like(feeds["x1"], wild)})
    model.run(g.feeds(n=1, h=0, w=2, k=3))


def test_affine_grid_of_a_symbolic_shape():
    g = Graph(20)
    x = g.input("n", 2, "h", "w")
    y = g.GridSample(x, g.AffineGrid(g.input("n", 2, 3), g.Shape(x)))
    g.check(y, sizes=[{"n": 2, "h": 3, "w": 5}])


@pytest.mark.parametrize("opset", [10, 16])
def test_regions(opset):
    g = Graph(opset)
    x, regions, images = g.input(2, 3, "h", "w"), g.input("r", 4), g.input("r", dtype=np.int64)
    form = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    numbered = g.Concat(g.Transpose(g.Flatten(g.Cast(images, to=1), axis=0)), regions, axis=1)
    outputs = [
        g.RoiAlign(x, regions, images, **form),
        g.RoiAlign(x, regions, images, sampling_ratio=2, mode="max", **form),
        g.MaxRoiPool(x, numbered, pooled_shape=[2, 3], spatial_scale=0.5),
    ]
    feeds = g.feeds(h=6, w=7, r=4) | {regions: REGIONS, images: np.array([0, 1, 1, 0])}
    model = g.check(*outputs, feeds=feeds)
    assert all(y.shape == (0, 3, 2, 3) for y in model.run(g.feeds(h=6, w=7, r=0)).values())
    with pytest.raises(stepwell.Error, match="batch index"):
        model.run(feeds | {images: np.array([0, 2, 0, 0])})
    with pytest.raises(stepwell.Error, match="samples"):
        model.run(feeds | {regions: REGIONS * np.float32(1e20)})
