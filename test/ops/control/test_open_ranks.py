"""Tensors whose rank is only known at run time have the shapes that onnxruntime gives them."""

from itertools import product

import numpy as np
import pytest
import stepwell
from chains import branch, loop, squeeze_if_one, subgraph
from graphs import Graph, assert_close, lowered, noise, reference, through_text
from onnx import TensorProto
from stepwell.dialects.ctrl import IfOp


def each(**choices):
    """Every combination of these sizes."""
    return [dict(zip(choices, sizes, strict=True)) for sizes in product(*choices.values())]


def check_trips(g, *outputs, trips, sizes=({},)):
    proto = g.model(*outputs)
    model = g.check(*outputs, sizes=())
    for count, choice in product(trips, sizes):
        feeds = g.feeds(**choice) | {"trips": np.array(count)}
        assert_close(model.run(feeds).values(), reference(proto, feeds))
    return model


def count_branches(g, *outputs):
    return sum(isinstance(op, IfOp) for op in lowered(g.model(*outputs), "onnx-to-linalg").walk())


def test_an_output_from_branches_that_differ_in_rank(tmp_path):
    g = Graph()
    x = g.input("n", "m")
    y = squeeze_if_one(g, g.Tanh(x), 1)
    sizes = each(n=(0, 1, 3), m=(0, 1, 4))
    model = g.check(y, g.Neg(x), g.Shape(y), sizes=sizes)
    assert [info.shape for info in model.outputs] == [
        ("...",),
        ("n", "m"),
        (model.outputs[2].shape[0],),
    ]
    model.save(tmp_path / "model.stepwell")
    for other in stepwell.load(tmp_path / "model.stepwell"), through_text(g.model(y)):
        assert other.run(g.feeds(n=3, m=1))[y].shape == (3,)
        assert other.run(g.feeds(n=1, m=2))[y].shape == (1, 2)


@pytest.mark.parametrize("shape", [("a",), ("a", 1, 5, "b"), ("a", "b", 3, "c"), ("a", "a", "b")])
def test_squeeze_without_axes(shape):
    g = Graph()
    y = g.Squeeze(g.input(*shape))
    g.check(y, g.Softmax(g.Unsqueeze(y, [-1]), axis=0), sizes=each(a=(1, 2), b=(0, 1, 4), c=(1, 6)))


def test_a_squeezed_batch_goes_on_through_a_product():
    g = Graph(11)
    flat = g.Squeeze(g.GlobalAveragePool(g.input("batch", 6, 3, 3)))
    g.check(g.Relu(g.MatMul(flat, g.weight(6, 4))), sizes=each(batch=(1, 2)))


def test_a_rank_that_a_node_cannot_take_fails_only_the_runs_that_have_it():
    g = Graph()
    y = g.Softmax(g.Squeeze(g.input("batch", 4, 1)), axis=1, name="head")
    model = g.check(y, sizes=[{"batch": 3}])
    assert model.outputs[0].shape == ("batch", 4)
    assert count_branches(g, y) == 0
    with pytest.raises(stepwell.Error, match="node 'head'"):
        model.run(g.feeds(batch=1))


def test_a_fault_on_one_side_is_not_folded_away():
    g = Graph()
    y = g.Gather(g.Shape(squeeze_if_one(g, g.input(3, "m"), 1)), 1, name="width")
    model = g.check(y, sizes=[{"m": 5}])
    with pytest.raises(stepwell.Error, match="node 'width'"):
        model.run(g.feeds(m=1))


def test_paths_join_where_their_shapes_agree_again():
    g = Graph()
    product_ = g.Mul(g.input(3, 4), squeeze_if_one(g, g.input("rows", 4), 0))
    y = g.MatMul(product_, g.weight(4, 4), name="after")
    g.check(y, sizes=each(rows=(1, 3)))
    text = str(lowered(g.model(y), "convert-onnx-to-linalg"))
    assert text.count("lin.reduce") == 1


def test_shapes_and_axes_stay_known_across_several_forks():
    g = Graph()
    parts = [squeeze_if_one(g, g.input(2, name), 1) for name in "ab"]
    last_axes = [g.Sub(g.Shape(g.Shape(part)), [1]) for part in parts]
    third = squeeze_if_one(g, g.input(2, "c"), 1)
    sums = [g.ReduceSum(part, axis) for part, axis in zip(parts, last_axes, strict=True)]
    g.check(*sums, third, sizes=each(a=(1, 3), b=(1, 4), c=(1, 2)))


@pytest.mark.parametrize("op_type", ["Sum", "Mean", "Max", "Concat"])
def test_a_node_with_many_inputs_of_open_rank(op_type):
    g = Graph()
    parts = [g.Squeeze(g.input("ab"[n % 2], 3)) for n in range(10)]
    if op_type == "Concat":
        g.check(g.Concat(*parts, axis=0), sizes=[{"a": 1, "b": 1}, {"a": 2, "b": 4}])
    else:
        g.check(g.node(op_type, *parts), sizes=each(a=(1, 2), b=(1, 2)))


def test_too_many_combinations_of_ranks_are_refused_by_name():
    g = Graph()
    parts = [g.Squeeze(g.input(f"n{n}", 3)) for n in range(9)]
    with pytest.raises(stepwell.Error, match=r"'all'.* 512 combinations of ranks"):
        stepwell.compile(g.model(g.SequenceConstruct(*parts, name="all")))


def test_a_carried_value_that_starts_as_a_scalar():
    g = Graph()
    x, trips = g.input(4, "n"), g.input(dtype=np.int64, name="trips")

    def step(index, total):
        return [g.Add(total, g.Gather(x, index))]

    outputs = loop(g, trips, [0.0], step), loop(g, 4, [0.0], step)
    model = check_trips(g, *outputs, trips=(0, 1, 4), sizes=each(n=(1, 3)))
    assert [info.shape for info in model.outputs] == [("...",), ("n",)]


def test_a_carried_value_that_loses_a_rank_each_time():
    g = Graph()
    x, trips = g.input(2, "n", 4), g.input(dtype=np.int64, name="trips")
    y = loop(g, trips, [x], lambda _, rest: [g.ReduceSum(rest, [0], keepdims=0)])
    model = check_trips(g, g.Neg(y), trips=(0, 1, 2, 3), sizes=[{"n": 3}])
    with pytest.raises(stepwell.Error, match=r"\(ReduceSum\)"):
        model.run(g.feeds(n=3) | {"trips": 4})


@pytest.mark.slow
def test_a_carried_value_that_gains_a_rank_each_time():
    g = Graph()
    x, trips = g.input("n"), g.input(dtype=np.int64, name="trips")
    y = loop(g, trips, [x], lambda _, rest: [g.Unsqueeze(rest, [0])])
    check_trips(g, y, trips=(0, 1, 7), sizes=[{"n": 3}])


def test_branches_that_differ_in_rank_inside_a_loop():
    g = Graph()
    x, trips = g.input(4, 2, "m"), g.input(dtype=np.int64, name="trips")

    def step(index, state):
        row = squeeze_if_one(g, g.Gather(x, index), 1)
        return [g.Add(g.ReduceSum(state, keepdims=0), row), row]

    outputs = loop(g, trips, [g.input(3)], step, stacked=1)
    check_trips(g, *outputs, trips=(1, 3), sizes=each(m=(1, 5)))


def test_a_scan_whose_rows_have_an_open_rank():
    g = Graph()
    types = [(TensorProto.FLOAT, None)] * 2
    body = subgraph(g, lambda state, row: [g.Neg(state), g.Squeeze(row)], *types)
    options = {"scan_output_axes": [-1], "scan_output_directions": [1], "num_scan_inputs": 1}
    x = g.input(3, "m", 4)
    _, y = g.Scan(g.input(2), x, body=body, outputs=2, **options)
    model = g.check(y, sizes=())
    for feeds in g.feeds(m=1), g.feeds(m=2):
        assert_close(model.run(feeds).values(), [np.moveaxis(np.squeeze(feeds[x])[::-1], 0, -1)], 0)


def test_open_ranks_as_a_condition_and_inside_branches():
    g = Graph()
    x = g.Squeeze(g.input("n", 3))
    flag = g.Squeeze(g.input("k", dtype=bool, name="flag"))
    y = branch(g, flag, lambda: g.Transpose(x), lambda: g.ReduceMax(x, keepdims=0))
    for value, n in product((True, False), (1, 2)):
        g.check(y, feeds={"x0": noise(n, 3), "flag": np.array([value])})


def test_open_ranks_in_sequences_and_optionals():
    g = Graph()
    x = g.input(2, "n", 3)
    squeezed = g.Squeeze(x)
    body = subgraph(g, lambda item: [g.Squeeze(item)], (TensorProto.FLOAT, None))
    mapped = g.SequenceMap(g.SplitToSequence(x), body=body)
    optional = g.Optional(squeezed)
    outputs = mapped, g.SequenceConstruct(squeezed, x), optional, g.OptionalGetElement(optional)
    model = g.check(*outputs, sizes=())
    for n in 1, 4:
        feeds = g.feeds(n=n)
        first, second, *tensors = model.run(feeds).values()
        wanted = np.squeeze(feeds[x])
        assert_close([*first, *second, *tensors], [*wanted, wanted, feeds[x], wanted, wanted], 0)
