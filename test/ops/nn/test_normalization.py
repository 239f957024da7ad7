"""The normalization layers and the losses."""

import numpy as np
import pytest
import stepwell
from graphs import Graph, noise

SIZES = [{"n": 2, "w": 9}, {"n": 1, "w": 2}]


def test_layers_with_symbolic_sizes():
    g = Graph(23)
    x, scale, bias = g.input("n", 6, 3, "w"), g.weight(6), g.weight(6)
    g.check(
        g.InstanceNormalization(x, scale, bias),
        g.GroupNormalization(x, scale, bias, num_groups=2),
        g.RMSNormalization(x, g.weight(3, 1), axis=2),
        g.LpNormalization(x, axis=1, p=1),
        g.LRN(x, size=3, alpha=0.5),
        g.LRN(x, size=5, beta=0.6),
        g.LogSoftmax(x),
        sizes=SIZES,
    )


def test_group_normalization_of_opset_18_scales_groups():
    g = Graph(18)
    y = g.GroupNormalization(g.input("n", 6, "w"), g.weight(2), g.weight(2), num_groups=2)
    g.check(y, sizes=SIZES)


def test_batch_normalization_that_is_not_spatial():
    g = Graph(7)
    parameters = [abs(noise(3, 4, seed=seed)) for seed in range(4)]
    g.check(g.BatchNormalization(g.input("n", 3, 4), *parameters, spatial=0), sizes=SIZES)


def test_losses_check_their_labels():
    g = Graph(13)
    x, labels = g.input("n", 4), g.input("n", dtype=np.int64)
    loss = g.SoftmaxCrossEntropyLoss(x, labels, abs(noise(4)), ignore_index=-100)
    model = g.check(loss, feeds={"x0": noise(3, 4), "x1": np.int64([3, -100, 0])})
    with pytest.raises(stepwell.Error, match="a label is no class"):
        model.run({"x0": noise(1, 4), "x1": np.int64([4])})
