"""The distributions of the random ops, and when they repeat."""

import numpy as np
import pytest
import stepwell
from graphs import Graph

COUNT = 100_000


def test_distributions():
    g = Graph()
    x = g.input("n")
    outputs = [
        g.RandomUniform(shape=[COUNT], low=1.0, high=3.0, seed=1.0),
        g.RandomNormalLike(x, mean=5.0, scale=2.0, dtype=11, seed=2.0),
        g.Bernoulli(x, seed=3.0),
        g.Multinomial(np.float32([[99, -np.inf, 99 + np.log(3)]]), sample_size=COUNT, seed=4.0),
    ]
    model = stepwell.compile(g.model(*outputs))
    uniform, normal, coins, classes = model.run({"x0": np.full(COUNT, 0.2, np.float32)}).values()
    assert 1 <= uniform.min() < uniform.max() <= 3
    moments = [uniform.mean(), uniform.var(), normal.mean(), normal.std(), coins.mean()]
    np.testing.assert_allclose(moments, [2, 1 / 3, 5, 2, 0.2], rtol=0.03)
    np.testing.assert_allclose(np.bincount(classes[0]) / COUNT, [0.25, 0, 0.75], rtol=0.03)
    assert abs(np.corrcoef(uniform[1:], uniform[:-1])[0, 1]) < 0.02


@pytest.mark.parametrize("seed", [None, 7.0])
def test_runs_differ_and_only_a_seed_repeats_them(seed):
    g = Graph()
    proto = g.model(g.RandomUniform(shape=[8], seed=seed))
    first, second = stepwell.compile(proto), stepwell.compile(proto)
    a, b, c = (next(iter(model.run({}).values())).tolist() for model in (first, first, second))
    assert a != b
    assert (a == c) == (seed is not None)


def test_dropout_drops_only_in_training():
    g = Graph()
    outputs = g.Dropout(g.input("n"), g.input(), g.input(dtype=bool), outputs=2, seed=1)
    model = stepwell.compile(g.model(*outputs))

    def run(ratio, training):
        feeds = np.ones(COUNT, np.float32), np.array(ratio, np.float32), np.array(training)
        return model.run(dict(zip(["x0", "x1", "x2"], feeds, strict=True))).values()

    y, mask = run(0.75, True)
    np.testing.assert_array_equal(y, 4 * mask)
    assert mask.mean() == pytest.approx(0.25, rel=0.03)
    assert all((result == 1).all() for result in run(0.75, False))
    with pytest.raises(stepwell.Error, match="ratio must be"):
        run(1, True)
