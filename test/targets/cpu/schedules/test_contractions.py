"""The register tile, at extents that leave tails, for every vector width."""

import numpy as np
import pytest
from graphs import TILINGS, Graph, slow_but_for

pytestmark = pytest.mark.parametrize("tiling", TILINGS)


@pytest.mark.parametrize("m, k, n", [(1, 70, 100), (7, 5, 3), (49, 64, 65), (200, 33, 128)])
def test_matmul_with_weights(tiling, m, k, n):
    g = Graph()
    y = g.Relu(g.Add(g.MatMul(g.input(m, k), g.weight(k, n)), g.weight(n)))
    g.check(y, tiling=tiling)


def test_matmul_of_two_inputs_with_all_sizes_open(tiling):
    g = Graph()
    y = g.MatMul(g.input("b", "m", "k"), g.input("b", "k", "n"))
    shapes = [
        (1, 1, 1, 1),
        (2, 3, 17, 65),
        (3, 13, 4, 16),
        (1, 300, 9, 130),
        (1, 2, 0, 5),
        (0, 2, 2, 2),
    ]
    g.check(y, sizes=[dict(zip("bmkn", shape, strict=True)) for shape in shapes], tiling=tiling)


def test_every_number_of_rows_up_to_several_tiles(tiling):
    g = Graph()
    y = g.MatMul(g.input("m", 12), g.weight(12, 32))
    g.check(y, sizes=[{"m": m} for m in range(70)], tiling=tiling)


@pytest.mark.parametrize(
    "channels, filters, attributes",
    [
        (3, 32, {"size": 7, "strides": [2, 2]}),
        (32, 48, {"size": 1}),
        (24, 20, {"size": 3, "dilations": [2, 1], "pads": [0, 3, 2, 1]}),
        (32, 32, {"size": 3, "group": 32, "strides": [2, 1]}),
        (16, 32, {"size": 3, "group": 4}),
        (6, 9, {"size": 3, "group": 3}),
        (16, 1, {"size": 3}),
    ],
)
@pytest.mark.parametrize("open_sizes", slow_but_for([False, True], False))
def test_convolution_between_convolutions(tiling, channels, filters, attributes, open_sizes):
    g = Graph()
    x = g.input(*(("n", 4, "h", "w") if open_sizes else (2, 4, 13, 9)))
    y = g.silu(g.conv(g.conv(x, 4, channels), channels, filters, **attributes))
    sizes = [{"n": 2, "h": 13, "w": 9}, {"n": 1, "h": 4, "w": 22}]
    g.check(y, g.conv(y, filters, 8), sizes=sizes, tiling=tiling)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
def test_padding_that_depends_on_the_size(tiling, auto_pad):
    g = Graph()
    y = g.Conv(g.input(1, 5, "w"), g.weight(16, 5, 4), strides=[3], auto_pad=auto_pad)
    g.check(y, sizes=[{"w": w} for w in range(1, 9)], tiling=tiling)


def test_convolution_whose_weights_are_an_input(tiling):
    g = Graph()
    g.check(g.Conv(g.input(1, 3, 4, 5, 6), g.input(17, 3, 2, 3, 3), pads=[1] * 6), tiling=tiling)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_other_element_types(tiling, dtype):
    g = Graph()
    g.check(g.MatMul(g.input(9, 11, dtype=dtype), g.input(11, 37, dtype=dtype)), tiling=tiling)


def test_a_factor_that_is_chosen_by_data_is_not_shared_along_a_panel(tiling):
    g = Graph()
    table, rows = g.weight(5, 7, 6), g.input(9, 2, dtype=np.int64)
    picked = g.Gather(table, g.Mod(rows, np.int64(5)))
    g.check(g.MatMul(g.Unsqueeze(g.input(9, 7), [1, 2]), picked), tiling=tiling)
