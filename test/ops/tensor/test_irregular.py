"""The ops that sort, compact, scatter and scan."""

import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, noise, reference


def coarse(*shape, seed=0):
    """Has many ties."""
    return np.round(noise(*shape, seed=seed) * 4) + 0


def check(g, outputs, cases):
    proto = g.model(*outputs)
    model = stepwell.compile(proto)
    for arrays in cases:
        feeds = dict(zip(g.shapes, arrays, strict=True))
        assert_close(model.run(feeds).values(), reference(proto, feeds))
    return model


def test_top_k():
    g = Graph()
    x, k = g.input("n", "m"), g.input(1, dtype=np.int64)
    outputs = [*g.TopK(x, k, outputs=2, name="best"), *g.TopK(x, [2], axis=0, largest=0, outputs=2)]
    outputs += g.TopK(g.Cast(x, to=10), g.Shape(x, start=1), outputs=2)
    cases = [(3, 200, 7), (2, 5, 5), (2, 9, 0), (70, 1, 1), (2, 0, 0)]
    model = check(g, outputs, [(coarse(n, m), np.array([k])) for n, m, k in cases])
    for k, message in (6, "only 5 elements"), (-1, "negative"):
        with pytest.raises(stepwell.Error, match=f"'best'.*{message}"):
            model.run({x: coarse(2, 5), "x1": np.array([k])})


def test_top_k_of_opset_9_ranks_nan_highest():
    g = Graph(9)
    model = stepwell.compile(g.model(g.TopK(g.input(5), k=3, outputs=2)[1]))
    [indices] = model.run({"x0": np.float32([1, np.nan, np.inf, np.nan, 2])}).values()
    assert indices.tolist() == [1, 3, 2]


def test_selections_may_be_empty():
    g = Graph()
    x, keep = g.input("n", 3, "m"), g.input("k", dtype=bool)
    places = g.Transpose(g.NonZero(g.Relu(x)))
    chosen = g.GatherND(x, places)
    outputs = [places, g.ReduceSum(chosen), g.ScatterND(x, places, g.Neg(chosen))]
    outputs += [g.Compress(x, keep, axis=2), g.Compress(x, keep), g.NonZero([0, 3, 0, 1])]
    inputs = [coarse(4, 3, 50), -np.ones((2, 3, 9), np.float32), coarse(0, 3, 2)]
    check(g, outputs, zip(inputs, [noise(40) > 0, noise(20) > 2, noise(0) > 0], strict=True))


@pytest.mark.parametrize("centers", [0, 1])
def test_non_max_suppression(centers):
    g = Graph()
    inputs = g.input("b", "n", 4), g.input("b", "c", "n"), g.input(1, dtype=np.int64), 0.3
    outputs = [g.NonMaxSuppression(*inputs, *t, center_point_box=centers) for t in ([], [1.0])]
    outputs.append(g.Gather(inputs[0], g.Gather(outputs[1], 2, axis=1), axis=1))
    cases = [(2, 3, 300, 2**62), (1, 2, 100, 5), (1, 1, 9, 0), (1, 2, 0, 4), (1, 1, 1, 1)]
    check(g, outputs, [(coarse(b, n, 4), coarse(b, c, n), np.array([k])) for b, c, n, k in cases])


def test_unique():
    g = Graph()
    x = g.input("n", "m")
    forms = {"sorted": 0}, {"axis": 0}, {"axis": -1, "sorted": 0}
    outputs = [y for form in forms for y in g.Unique(x, outputs=4, **form)]
    check(g, outputs, [[coarse(200, 2)], [coarse(1, 30)], [coarse(1, 1)]])
    empty = stepwell.compile(g.model(*outputs[:4])).run({x: coarse(0, 2)})
    assert [y.shape for y in empty.values()] == [(0,)] * 4


def test_scatter():
    g = Graph()
    x, rows, updates = g.input("n", "m"), g.input("k", 1, dtype=np.int64), g.input("k", "m")
    spread = g.Expand(rows, g.Shape(updates))
    outputs = [g.ScatterND(x, rows, updates, reduction=r) for r in ("none", "add", "max")]
    outputs += [g.ScatterElements(x, spread, updates, reduction=r) for r in ("none", "mul")]
    cases = [([4, -1, 0], 6, 37), ([], 3, 20), ([0], 1, 1)]
    arrays = [(noise(n, m), np.int64(r).reshape(-1, 1), noise(len(r), m) + 1) for r, n, m in cases]
    model = check(g, outputs, arrays)
    with pytest.raises(stepwell.Error, match="out of range"):
        model.run({x: noise(2, 9), rows: np.array([[2]]), updates: noise(1, 9)})


def test_integer_mean_rounds_down_and_does_not_overflow():
    g = Graph(29)
    x, top = g.input(2, dtype=np.int64), 2**63 - 1
    y = g.ScatterElements(x, [0, 0, 1], [top, top - 1, -4], reduction="mean")
    assert stepwell.compile(g.model(y)).run({x: np.array([top, 1])})[y].tolist() == [top - 1, -2]


def test_cum_sum_and_det():
    g = Graph()
    x = g.input("n", "m", "m")
    outputs = g.CumSum(x, 1, reverse=1), g.CumSum(x, -1, exclusive=1), g.CumSum(x, 0), g.Det(x)
    check(g, outputs, [[noise(3, 17, 17)], [noise(0, 2, 2)], [np.ones((2, 3, 3), np.float32)]])


def test_float16_sums_run_in_float32():
    g = Graph()
    y = g.CumSum(g.input(4096, dtype=np.float16), 0)
    assert stepwell.compile(g.model(y)).run({"x0": np.ones(4096, np.float16)})[y][-1] == 4096


def test_scatter_nd_whose_index_tuples_have_an_open_length():
    g = Graph()
    x, places, rows = g.input(4, 3), g.input("n", "k", dtype=np.int64), g.input("n", 3)
    feeds = g.feeds(n=2, k=1) | {places: np.array([[2], [0]])}
    model = g.check(g.ScatterND(x, places, rows), feeds=feeds)
    with pytest.raises(stepwell.Error, match="axis 1 of the indices has size 2, but must have 1"):
        model.run(feeds | {places: np.zeros((2, 2), np.int64)})


@pytest.mark.parametrize("batch_dims", [0, 1])
def test_gather_nd_whose_index_tuples_have_an_open_length(batch_dims):
    g = Graph()
    x, places = g.input(2, 3, "w"), g.input(2, "n", "k", dtype=np.int64)
    y = g.GatherND(x, places, batch_dims=batch_dims)
    outputs = y, g.ReduceSum(g.Tanh(y), [-1])
    for length in range(1, 4 - batch_dims):
        feeds = {x: noise(2, 3, 4), places: (noise(2, 5, length) * 2).astype(np.int64)}
        model = g.check(*outputs, feeds=feeds)
    with pytest.raises(stepwell.Error, match="a tuple of 4 indices does not fit"):
        model.run(feeds | {places: np.zeros((2, 5, 4), np.int64)})
