"""Kinds of fault that users of other ONNX tools have met, where no op family's tests cover them."""

import itertools

import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, noise
from onnx import helper

INT64 = np.iinfo(np.int64)


@pytest.mark.parametrize("step", [-3, -1, 2])
def test_slices_clamp_as_the_standard_says(step):
    g = Graph()
    x, bounds = g.input("n"), [INT64.min, -9, -2, 0, 3, 9, INT64.max]
    # onnxruntime reads an end of INT64_MAX as "to the beginning" when walking backwards.
    pairs = [p for p in itertools.product(bounds, bounds) if step > 0 or p[1] != INT64.max]
    slices = [g.Slice(x, [start], [end], [0], [step]) for start, end in pairs]
    g.check(*slices, sizes=[{"n": 1}, {"n": 4}, {"n": 11}])


def test_an_omitted_output_is_no_omitted_input():
    g = Graph()
    x, gain = g.input(3, 4), g.weight(4)
    g.nodes.append(helper.make_node("LayerNormalization", [x, gain], ["normal", "", "inverse"]))
    g.nodes.append(helper.make_node("Dropout", ["normal"], ["kept", ""]))
    g.check(g.Clip("kept", "", 0.5), g.Resize(x, "", "", [6, 8]), "inverse")


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_division_truncates_and_mod_follows_the_divisor(dtype):
    g = Graph()
    big = np.iinfo(dtype).max - 2
    a, b = np.array(list(itertools.product([-big, -11, -1, 0, 11, big], [-4, -1, 3])), dtype).T
    feeds = {g.input("n", dtype=dtype): a, g.input("n", dtype=dtype): b}
    outputs = [g.Div(*feeds), g.Mod(*feeds), g.Mod(*feeds, fmod=1), g.Div(a, b), g.Mod(a, b)]
    quotient = (np.sign(a) * np.sign(b) * (abs(a) // abs(b))).astype(dtype)
    wanted = [quotient, a % b, np.fmod(a, b), quotient, a % b]
    assert_close(stepwell.compile(g.model(*outputs)).run(feeds).values(), wanted)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_nan_survives_every_extremum_from_either_side(dtype):
    g = Graph()
    x = g.input(1, 1, "n", dtype=dtype)
    zero, one = np.array(0, dtype), np.array(1, dtype)
    outputs = [g.node(op, *pair) for op in ("Max", "Min") for pair in ((x, zero), (zero, x))]
    outputs += [g.Relu(x), g.LeakyRelu(x), g.Clip(x, zero, one), g.HardSigmoid(x)]
    outputs += [g.ReduceMax(x), g.ReduceMin(x), g.GlobalMaxPool(x), g.MaxPool(x, kernel_shape=[2])]
    model = stepwell.compile(g.model(*outputs))
    for position in 0, 7, 18:  # in a whole vector, and in the tail
        values = noise(1, 1, 19, dtype=dtype)
        values[..., position] = np.nan
        assert all(np.isnan(y).any() for y in model.run({x: values}).values())


def test_names_are_only_text(tmp_path):
    names = ["net/in:0", "net_in_0", "17", 'a "b" \\ {0} %c', "größe\n"]
    g = Graph()
    inputs = [g.input(f"size {name}", name=name) for name in names]
    y = g.node("Concat", *inputs, name="/block.0/{}", axis=0)
    stepwell.compile(g.model(y)).save(tmp_path / "m.stepwell")
    feeds = {name: np.full(count + 1, count, np.float32) for count, name in enumerate(names)}
    got = stepwell.load(tmp_path / "m.stepwell").run(feeds)
    assert_close([got[y]], [np.concatenate(list(feeds.values()))])


def test_declared_shapes_of_inner_values_are_not_trusted():
    g = Graph()
    past, new = g.input("length", 3), g.input(1, 3)
    joined = g.Concat(g.Softmax(g.Tanh(past)), new, axis=0)
    proto, feeds = g.model(g.Neg(joined)), g.feeds(length=5)
    wanted = stepwell.compile(proto).run(feeds)
    for node, shape in zip(g.nodes, (["length", 3], [1, 1], ["length", 3]), strict=False):
        proto.graph.value_info.append(helper.make_tensor_value_info(node.output[0], 1, shape))
    got = stepwell.compile(proto).run(feeds)
    assert_close(got.values(), wanted.values(), tolerance=0)
    assert next(iter(got.values())).shape == (6, 3)
