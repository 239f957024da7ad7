"""Reductions of integers, against Python's exact arithmetic."""

import math
from fractions import Fraction

import graphs
import numpy as np
import pytest
import stepwell
from graphs import Graph

EXACT = {
    "ReduceMean": lambda row: math.trunc(Fraction(sum(row), max(len(row), 1))),
    "ReduceSum": sum,
    "ReduceL1": lambda row: sum(map(abs, row)),
    "ReduceSumSquare": lambda row: sum(x * x for x in row),
    "ReduceProd": math.prod,
}


def hostile_rows(dtype, length):
    info, random = np.iinfo(dtype), np.random.default_rng(length)
    edges = np.array([info.min, info.min + 1, 0, 1, info.max - 1, info.max], dtype)
    return np.concatenate(
        [
            np.repeat(edges[:, None], length, axis=1),
            random.choice(edges, (20, length)),
            random.integers(info.min, info.max, (20, length), dtype),
            random.integers(max(info.min, -3), 4, (20, length), dtype),
        ]
    )


@pytest.mark.parametrize(
    "dtype",
    [
        np.int32,
        np.int64,
        *(pytest.param(t, marks=pytest.mark.slow) for t in (np.uint32, np.uint64)),
    ],
)
def test_results_are_exact_or_the_nearest_limit(dtype):
    g, info = Graph(), np.iinfo(dtype)
    x = g.input("n", "m", dtype=dtype)
    outputs = {op: g.node(op, x, [1], keepdims=0) for op in EXACT}
    model = stepwell.compile(g.model(*outputs.values()), graphs.TARGET)
    for length in 0, 1, 3, 37:
        rows = hostile_rows(dtype, length)
        results = model.run({x: rows})
        for op, exact in EXACT.items():
            expected = [min(max(exact(row), info.min), info.max) for row in rows.tolist()]
            assert results[outputs[op]].tolist() == expected, op


def test_the_mean_of_constants_is_exact():
    g = Graph()
    y = g.ReduceMean(np.int64([[2**63 - 1, 2**63 - 3], [-(2**63), -(2**63) + 1]]), [1], keepdims=0)
    assert stepwell.compile(g.model(y)).run({})[y].tolist() == [2**63 - 2, -(2**63) + 1]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_real_results_round_towards_zero_and_stop_at_the_limits(dtype):
    g, info = Graph(), np.iinfo(dtype)
    x = g.input(3, 2, dtype=dtype)
    outputs = [g.node(op, x, [1]) for op in ("ReduceL2", "ReduceLogSum", "ReduceLogSumExp")]
    g.check(*outputs, feeds={x: dtype([[info.max, info.max], [50000, 50000], [3, 4]])})
