"""Pad, and the ops that rearrange elements."""

import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, noise


def test_pad_modes_with_symbolic_sizes_and_negative_pads():
    g = Graph(19)
    x = g.input("n", 3, "w")
    outputs = [
        g.Pad(x, pads, 1.5, [1, -1], mode=mode)
        for mode in ("constant", "edge", "reflect", "wrap")
        for pads in ([1, 2, 2, 1], [0, -1, 1, 2], [-1, 2, 0, -1])
    ]
    model = g.check(*outputs, sizes=[{"n": 2, "w": 5}, {"n": 1, "w": 37}])
    assert not any(y.size for y in model.run(g.feeds(n=0, w=4)).values())


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_pads_from_data_may_exceed_the_axis(mode):
    g = Graph(19)
    model = stepwell.compile(g.model(g.Pad(g.input("w"), g.input(2, dtype=np.int64), mode=mode)))
    for x in noise(1), noise(3):
        got = model.run({"x0": x, "x1": np.array([7, 9])})
        assert_close(got.values(), [np.pad(x, (7, 9), mode)])
    for x, pads, message in (noise(0), [1, 0], "no elements"), (noise(2), [-3, 0], "size -1"):
        with pytest.raises(stepwell.Error, match=message):
            model.run({"x0": x, "x1": np.array(pads)})


def test_zero_padding_is_not_the_padding_of_max_pool():
    g = Graph(10)
    padded = g.Pad(g.Neg(g.Abs(g.input(1, 2, 4, 4))), pads=[0, 0, 1, 1] * 2)
    g.check(g.MaxPool(padded, kernel_shape=[2, 2], strides=[2, 2]))


def test_rearranging_with_symbolic_sizes():
    g = Graph()
    x = g.input("n", 8, "h", "w")
    larger = g.DepthToSpace(x, blocksize=2, mode="CRD")
    outputs = [
        g.SpaceToDepth(larger, blocksize=2),
        g.DepthToSpace(x, blocksize=2),
        g.Tile(x, [1, 2, 0, 3]),
        g.Tile(x, g.Shape(x)),
        g.Trilu(x, np.int64(-1), upper=0),
        g.CenterCropPad(x, [4, 4], axes=[2, 3]),
        g.EyeLike(g.ReduceSum(x, [0, 1], keepdims=0), k=1),
        g.OneHot(g.input("h", dtype=np.int64), np.int64(3), np.float32([-1, 2]), axis=0),
    ]
    g.check(*outputs, sizes=[{"n": 2, "h": 1, "w": 7}, {"n": 1, "h": 9, "w": 2}])


@pytest.mark.parametrize("op", ["ReverseSequence", "TensorScatter"])
def test_positions_from_data_are_checked(op):
    g = Graph(24)
    data = [g.input(2, 2, 3) for _ in range(1 + (op == "TensorScatter"))]
    model = stepwell.compile(g.model(g.node(op, *data, g.input(2, dtype=np.int64, name="at"))))
    for bad in -1, 3, 2**63 - 1:
        with pytest.raises(stepwell.Error, match="out of range"):
            model.run(g.feeds() | {"at": np.array([0, bad])})
