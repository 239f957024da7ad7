"""Pooling and unpooling."""

import numpy as np
import pytest
import stepwell
from graphs import Graph
from stepwell.instruments.profile import profile

SIZES = [{"n": 2, "h": 5, "w": 6}, {"n": 1, "h": 8, "w": 3}]


def test_ceil_mode_drops_a_window_that_starts_in_the_padding():
    g = Graph(22)
    x = g.input("n", 2, "h", "w")
    form = {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}
    outputs = [g.AveragePool(x, count_include_pad=include, **form) for include in (0, 1)]
    outputs += [g.MaxPool(x, **form), g.LpPool(x, p=3, **form), g.LpPool(x, p=1, **form)]
    g.check(*outputs, sizes=SIZES)


@pytest.mark.parametrize("order", [0, 1])
def test_indices_are_those_of_the_first_peak(order):
    g = Graph()
    x = g.Round(g.input("n", 2, "h", "w"))
    form = {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [1, 1, 0, 1], "dilations": [2, 1]}
    g.check(*g.MaxPool(x, outputs=2, storage_order=order, **form), sizes=SIZES)


def test_unpooling_and_global_norms():
    g = Graph()
    x, form = g.input("n", 2, "h", "w"), {"kernel_shape": [2, 2], "strides": [2, 2]}
    y = g.MaxUnpool(*g.MaxPool(x, outputs=2, **form), g.Shape(x), **form)
    g.check(y, g.GlobalLpPool(x), g.GlobalLpPool(x, p=3), sizes=[{"n": 2, "h": 4, "w": 6}])


def test_unpooling_checks_its_indices():
    g = Graph()
    y = g.MaxUnpool(g.input(1, 1, 2), g.input(1, 1, 2, dtype=np.int64), kernel_shape=[2])
    with pytest.raises(stepwell.Error, match="outside of the output"):
        stepwell.compile(g.model(y)).run(g.feeds() | {"x1": np.array([[[0, 3]]])})


@pytest.mark.parametrize("size", [7, "s"])
def test_a_window_far_larger_than_the_image_visits_only_the_image(size):
    g = Graph()
    window = {"kernel_shape": [1280, 1280], "strides": [1280, 1280], "ceil_mode": 1}
    x = g.input(1, 3, size, size)
    outputs = [g.AveragePool(x, **window), *g.MaxPool(x, outputs=2, **window)]
    model = g.check(*outputs, sizes=[{"s": 7}])
    assert sum(row.flops for row in profile(model, g.feeds(s=7), seconds=0).rows) < 10000
