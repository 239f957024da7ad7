"""Random graphs on hostile values, judged element by element against float64.

The long mode is `STEPWELL_RANDOM_GRAPHS=20000 pytest -n auto test/test_hostile_graphs.py`.
"""

import math
from random import Random

import graphs
import ml_dtypes
import numpy as np
import pytest
import stepwell
from graphs import TILINGS, Graph, for_this_machine, lowered
from judge import judge
from onnx import TensorProto, helper
from random_graphs import EXAMPLES, STEPS, RandomGraph
from stepwell.driver.garbage import paused_garbage_collection

TYPES = [np.float32] * 6 + [np.float16] * 3 + [ml_dtypes.bfloat16]
GRAPHS_PER_TEST = 12


def region(random, shape):
    """A box that spans some axes wholly."""
    ends = (sorted(random.integers(0, size + 1, 2)) for size in shape)
    return tuple(slice(None) if random.random() < 0.5 else slice(a, b + 1) for a, b in ends)


def with_value(values, random, x):
    """Sets a few elements, or a whole box."""
    place = random.random(x.shape) < 2 / max(x.size, 1)
    x[place if random.random() < 0.7 else region(random, x.shape)] = random.choice(values)
    return x


def with_region(factors, random, x):
    x[region(random, x.shape)] *= random.choice(factors)
    return x


INPUTS = {
    "ordinary": lambda random, x: x,
    "zero regions": lambda random, x: with_region([0], random, x),
    "uneven regions": lambda random, x: with_region([1e-20, 1e-4, 25, 1e3, 1e15], random, x),
    "outliers": lambda random, x: with_value([200, 6e4, -1e8, 1e30], random, x),
    "not finite": lambda random, x: with_value([np.nan, np.inf, -np.inf], random, x),
    "ties": lambda random, x: np.round(x * 2) * 0.3,
    "large mean": lambda random, x: x * 0.01 + random.choice([0.7, 100, -1e4]),
    "whole numbers": lambda random, x: np.round(x * 8),
    "masks": lambda random, x: (x > random.choice([0, 0.9, 0.998])) * 1.0,
    "huge": lambda random, x: x * 3e37,
}


class HostileWeights(Graph):
    """All floats have one type, and some weights are designed."""

    def __init__(self, random, dtype):
        super().__init__(22)
        self.random, self.dtype = random, dtype

    def input(self, *shape):
        return super().input(*shape, dtype=self.dtype)

    def constant(self, value):
        is_float = np.asarray(value).dtype.kind == "f"
        return super().constant(np.asarray(value).astype(self.dtype) if is_float else value)

    def weight(self, *shape):
        values = self.random.normal(size=shape) / math.sqrt(math.prod(shape[1:]))
        kind = self.random.integers(10)
        if kind == 0:
            values = np.ones(shape)
        elif kind == 1:
            values = self.random.integers(-3, 4, shape) * 1.0
        elif kind == 2:
            values = with_region([0, 1e-6], self.random, values)
        elif kind == 3:
            values = abs(values)
        return self.constant(values)


class HostileGraph(RandomGraph):
    steps = (
        *(step for step in STEPS if step != "quantized"),
        *("total", "select", "select", "test", "floor", "peaks", "excess", "recast"),
        *("window", "window", "window", "upsample", "normalize", "running", "gather", "position"),
    )

    def __init__(self, number):
        self.arrays = np.random.default_rng(number)
        random = Random(number)
        super().__init__(random, HostileWeights(self.arrays, random.choice(TYPES)))
        self.promises = {}  # by output: a tensor, and what holds wherever its row is finite
        self.decisions = []  # further outputs

    def input_shape(self):
        """Some have the channels that Winograd's filtering needs, and some make long sums."""
        shape, kind = super().input_shape(), self.random.random()
        if kind < 0.5:
            shape[1] = self.random.choice([16, 16, 32])
        elif kind < 0.6:
            shape = [1, *self.random.choices([1, 2, 5, 16], k=3)]
            shape[self.random.randrange(1, 4)] = self.random.choice([260, 1031, 1280])
        return shape

    def matmul(self, x, shape, axis):
        return super().matmul(x, shape, axis if shape[2] < 100 else 3)

    def attention(self, x, shape, axis):
        return (super().attention if shape[2] < 300 else self.unary)(x, shape, axis)

    def total(self, x, shape, axis):
        axes = sorted({axis, self.random.randrange(1, 4)})
        return self.g.ReduceSum(x, axes), [1 if n in axes else e for n, e in enumerate(shape)]

    def window(self, x, shape, axis):
        """A convolution that Winograd's filtering may take, with any padding."""
        taps = self.random.choice([[3, 3], [3, 3], [1, 3], [2, 3], [3, 1]])
        pads = self.random.choice([[1] * 4, self.random.choices([1, 1, 2, 3], k=4), [2, 1, 0, 1]])
        filters = self.random.choice([16, 16, 21])
        y = self.g.Conv(x, self.g.weight(filters, shape[1], *taps), pads=pads)
        sizes = [shape[n + 2] + pads[n] + pads[n + 2] - taps[n] + 1 for n in (0, 1)]
        return y, [shape[0], filters, *sizes]

    def upsample(self, x, shape, axis):
        taps, strides = (self.random.choices([1, 2, 3], k=2) for _ in range(2))
        filters = self.random.choice([1, 3, 16])
        y = self.g.ConvTranspose(x, self.g.weight(shape[1], filters, *taps), strides=strides)
        return y, [shape[0], filters, *((shape[n + 2] - 1) * strides[n] + taps[n] for n in (0, 1))]

    def normalize(self, x, shape, axis):
        op, size = (
            ("InstanceNormalization", shape[1]) if axis < 2 else ("LayerNormalization", shape[3])
        )
        return self.g.node(op, x, self.g.weight(size), self.g.weight(size)), shape

    def running(self, x, shape, axis):
        return self.g.CumSum(x, np.int64(axis)), shape

    def gather(self, x, shape, axis):
        places = self.random.choices(range(shape[axis]), k=self.random.choice([1, 3, 16]))
        shape[axis] = len(places)
        return self.g.Gather(x, places, axis=axis), shape

    def position(self, x, shape, axis):
        self.decisions.append(self.g.ArgMax(self.computed(x), axis=axis))
        return self.unary(x, shape, axis)

    def computed(self, x):
        """Often a value that its type cannot hold, and that is cheap enough to compute twice."""
        op = self.random.choice(["Mul", "Add", None])
        return self.g.node(op, x, self.random.choice([0.3, 700.0])) if op else x

    def like(self, shape):
        return self.random.choice([y for y, other in self.shapes.items() if other == shape])

    def select(self, x, shape, axis):
        other = self.random.choice([self.like(shape), 0.0, 0.3, 2.0])
        chosen = self.g.node(self.random.choice(["Greater", "Less", "Equal"]), x, other)
        return self.g.Where(chosen, self.like(shape), self.random.choice([x, -1.0])), shape

    def test(self, x, shape, axis):
        return self.g.Where(self.g.node(self.random.choice(["IsNaN", "IsInf"]), x), 7.0, x), shape

    def floor(self, x, shape, axis):
        return self.g.Floor(x), shape

    def peaks(self, x, shape, axis):
        x = self.computed(x)
        marks = self.g.Equal(x, self.g.ReduceMax(x, [axis]))
        self.promises[marks] = x, axis, lambda marks: marks.any(axis)
        return self.g.Where(marks, x, 0.0), shape

    def excess(self, x, shape, axis):
        x = self.computed(x)
        y = self.g.Sub(x, self.g.ReduceMin(x, [axis]))
        self.promises[y] = x, axis, lambda y: y.astype(float).min(axis) == 0
        return y, shape

    def recast(self, x, shape, axis):
        x, dtype = self.computed(x), np.dtype(self.g.dtype)
        wide = self.g.Cast(x, to=TensorProto.FLOAT)
        self.promises[wide] = x, axis, lambda y: (y.astype(dtype).astype(y.dtype) == y).all(axis)
        return self.g.Cast(wide, to=helper.np_dtype_to_tensor_dtype(dtype)), shape

    def hostile_feeds(self, kind):
        [(name, (declared, dtype))] = self.g.shapes.items()
        x = self.arrays.uniform(-1, 1, [self.sizes.get(size, size) for size in declared])
        with np.errstate(all="ignore"):
            return {name: INPUTS[kind](self.arrays, x).astype(dtype)}


def compile_for_lanes(proto, tiling, tile):
    """Lays out and schedules for any vector width, and makes code for this machine. Verifying
    the IR would take as long again, and is left to `test_random_graphs.py`."""
    with paused_garbage_collection():
        passes = f"onnx-to-linalg{{tile={tile}}},linalg-to-kernels,kernels-to-loops"
        return for_this_machine(lowered(proto, passes, tiling))


def check(number):
    graph = HostileGraph(number)
    while len(graph.shapes) < graph.length:
        graph.grow()
    *values, last = list(graph.shapes)[1:]
    returned = [name for name in values if graph.random.random() < 0.3]
    proto = graph.g.model(*dict.fromkeys([last, *returned, *graph.promises, *graph.decisions]))
    if graphs.TARGET == "cpu":
        tile = graph.random.choice([0, 2, 4, 4])
        model = compile_for_lanes(proto, graph.random.choice(TILINGS), tile)
    else:
        model = stepwell.compile(proto, graphs.TARGET)
    for kind in graph.random.sample(list(INPUTS), 5):
        feeds = graph.hostile_feeds(kind)
        outputs = model.run(feeds)
        try:
            bounds = judge(proto, feeds, outputs)
            for name, (source, axis, holds) in graph.promises.items():
                is_finite = np.isfinite(bounds[source].high).all(axis)
                with np.errstate(all="ignore"):
                    assert holds(outputs[name])[is_finite].all(), f"{name} breaks its promise"
        except AssertionError as error:
            raise AssertionError(f"graph {number}, on {kind}: {error}") from None


@pytest.mark.parametrize("first", range(0, EXAMPLES, GRAPHS_PER_TEST))
def test_every_element_is_within_its_own_bound(first):
    for number in range(first, min(first + GRAPHS_PER_TEST, EXAMPLES)):
        check(number)


def test_the_judge_objects_to_an_error_that_only_a_neighbour_would_excuse():
    g = Graph()
    y = g.conv(g.input(1, 2, 5, 5), 2, 2)
    feeds = g.feeds()
    feeds["x0"][0, 0, 0, 0] = 1e8
    [right] = graphs.reference(g.model(y), feeds)
    judge(g.model(y), feeds, {y: right})
    with pytest.raises(AssertionError, match="42 of 50 are wrong"):
        judge(g.model(y), feeds, {y: right + np.float32(1e-3)})
