"""Elementwise ops, Range and reductions, in the forms that the standard's tests do not reach."""

import graphs
import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close

SIZES = [{"n": 19}, {"n": 1}, {"n": 0}]


def run(g, outputs, **feeds):
    return [y.tolist() for y in stepwell.compile(g.model(*outputs)).run(feeds).values()]


def test_integer_powers_are_exact():
    g = Graph()
    y = g.Pow(g.input(6, dtype=np.int64), g.input(6, dtype=np.int32))
    base, exponent = np.int64([3, -2, -1, -1, 5, 0]), np.int32([39, 63, 1001, -4, -1, 0])
    assert run(g, [y], x0=base, x1=exponent) == [[3**39, -(2**63), -1, 1, 0, 1]]


def test_activations_and_remainders():
    g = Graph(13)
    x, k = g.input("n"), g.input("n", dtype=np.int64)
    floats = g.Selu(x), g.Celu(x, alpha=2.0), g.Shrink(x, bias=0.1), g.Mod(x, 0.3, fmod=1)
    g.check(*floats, g.Pow(x, 0.5), g.Mod(k, -3), g.Mod(k, 3, fmod=1), sizes=SIZES)


def test_a_remainder_by_zero_is_an_error():
    g = Graph()
    with pytest.raises(stepwell.Error, match="division by zero"):
        run(g, [g.Mod(7, g.input(1, dtype=np.int64))], x0=np.int64([0]))


def test_ranges_over_sizes():
    g = Graph()
    n = g.Size(g.input("n"))
    floats = g.Range(0.5, g.Cast(n, to=1), 0.75)
    g.check(g.Range(0, n, 1), g.Range(n, 2, -3), g.Range(3, 40, g.Add(n, 1)), floats, sizes=SIZES)


def test_ranges_from_data():
    g = Graph()
    model = stepwell.compile(g.model(g.Range(*(g.input(dtype=np.int32) for _ in range(3)))))

    def numbers(*bounds):
        [y] = model.run({f"x{n}": np.array(v, np.int32) for n, v in enumerate(bounds)}).values()
        return y.tolist()

    for bounds in (0, 7, 2), (7, 0, -7), (3, 3, 1), (5, 0, 1), (-(2**31), 2**31 - 1, 2**30):
        assert numbers(*bounds) == list(range(*bounds))
    with pytest.raises(stepwell.Error, match="delta must not be 0"):
        numbers(0, 1, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_reductions_of_an_old_opset(dtype):
    g = Graph(11)
    x = g.input(3, "n", 4, dtype=dtype)
    names = ["L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
    outputs = [g.node(f"Reduce{name}", x, axes=[1], keepdims=0) for name in names]
    g.check(*outputs, g.ArgMax(x, axis=1), g.ArgMin(x, axis=-1, keepdims=0), sizes=SIZES[:2])


def test_log_sum_exp_does_not_overflow():
    g, inf = Graph(), np.inf
    y = g.ReduceLogSumExp(g.input(3, 2), [1], keepdims=0)
    x = np.float32([[1000, -1000], [-inf, -inf], [inf, 0]])
    assert run(g, [y], x0=x) == [[1000, -inf, inf]]


def test_nan_is_the_extreme_and_an_empty_axis_has_none():
    g = Graph()
    x = g.input("n")
    outputs = [g.ArgMax(x), g.ArgMin(x, select_last_index=1)]
    assert run(g, outputs, x0=np.float32([1, np.nan, 9, np.nan, -9])) == [[1], [3]]
    with pytest.raises(stepwell.Error, match="axis 0 is empty"):
        run(g, outputs, x0=np.float32([]))


@pytest.mark.parametrize("opset", [11, 13])
def test_hardmax(opset):
    g = Graph(opset)
    g.check(g.Hardmax(g.input("n", 3, 4), axis=1), sizes=SIZES)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_huge_integer_exponent_keeps_its_parity(dtype):
    g = Graph()
    y = g.Pow(g.input(3, 1, dtype=dtype), g.input(3, dtype=np.int64))
    feeds = {"x0": dtype([[-1], [-2], [1]]), "x1": np.int64([2**24 + 1, 2**60 + 1, 2**60])}
    powers = stepwell.compile(g.model(y), graphs.TARGET).run(feeds)[y]
    assert powers.tolist() == [[-1, -1, 1], [-np.inf, -np.inf, np.inf], [1, 1, 1]]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_many_inputs_are_taken_in_groups(dtype):
    """The sums of the groups are beyond float16, though the mean is not."""
    g = Graph()
    inputs = [g.input(*shape, dtype=dtype) for shape in [(3,)] * 64 + [(2, 1)]]
    model = g.model(g.Mean(*inputs), g.Max(*inputs), g.Min(*inputs))
    feeds = {name: abs(x) * dtype(6e4) for name, x in g.feeds().items()}
    stacked = np.float64(np.broadcast_arrays(*feeds.values()))
    wanted = [x.astype(dtype) for x in (stacked.mean(0), stacked.max(0), stacked.min(0))]
    got = stepwell.compile(model, graphs.TARGET).run(feeds).values()
    assert_close(got, wanted, 4 * np.finfo(dtype).eps)
