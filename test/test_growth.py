"""The IR, and the work to build it, grow in step with the graph. The results stay right."""

import numpy as np
import pytest
from chains import CHAINS, NESTS, feeds_for
from graphs import Graph, assert_close, lowered, noise, through_text
from stepwell.dialects.text import print_ir
from stepwell.evaluator import graph
from stepwell.passes.linalg import fuse

# One of each kind of growth. The others are slow.
QUICK = {
    *("reflect_pads", "crops", "shuffles", "sums_of_own_sizes", "shape_arithmetic"),
    *("conditional_squeezes_of_own_sizes", "loops_whose_state_grows"),
}


def cases(builders):
    return [
        pytest.param(build, id=name, marks=() if name in QUICK else pytest.mark.slow)
        for name, build in builders.items()
    ]


def model_of(build, steps):
    g = Graph(19)
    return g.model(*build(g, steps))


def length_of_ir(build, steps):
    return len(print_ir(lowered(model_of(build, steps), "onnx-to-linalg,linalg-to-kernels")))


def count_calls(monkeypatch, owner, name, build, steps, passes):
    calls = []
    function = getattr(owner, name)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, lambda *args: calls.append(None) or function(*args))
        lowered(model_of(build, steps), passes)
    return len(calls)


@pytest.mark.parametrize("build", cases(CHAINS))
def test_ten_times_the_steps_give_about_ten_times_the_ir(build):
    """The first few steps are cheaper, as no expression has reached its budget yet."""
    assert length_of_ir(build, 80) < 20 * length_of_ir(build, 8)


@pytest.mark.parametrize("build", cases(NESTS))
def test_ten_times_the_depth_gives_about_ten_times_the_ir(build):
    assert length_of_ir(build, 20) < 20 * length_of_ir(build, 2)


@pytest.mark.parametrize("build", cases(NESTS))
def test_nested_bodies_are_not_tried_twice_at_every_level(build, monkeypatch):
    """A loop that has to try its body again adds one try for each level inside it."""
    few, many = (
        count_calls(monkeypatch, graph.Graph, "__call__", build, depth, "infer-shapes")
        for depth in (2, 20)
    )
    assert many < 100 * few


@pytest.mark.slow
def test_reads_are_not_moved_through_every_view_of_a_chain(monkeypatch):
    build = CHAINS["views_that_are_each_read"]
    few, many = (
        count_calls(monkeypatch, fuse, "inline", build, steps, "convert-onnx-to-linalg,fuse")
        for steps in (60, 600)
    )
    assert many < 15 * few


@pytest.mark.parametrize("build", cases(CHAINS | NESTS))
def test_results_past_the_budgets(build):
    g = Graph(19)
    outputs = build(g, 4 if build in NESTS.values() else 18)
    feeds = feeds_for(g)
    if build is NESTS["maps_over_sequences"]:  # which onnxruntime cannot load
        assert_close(g.check(*outputs, sizes=()).run(feeds).values(), [np.sin(feeds["x2"])])
    else:
        g.check(*outputs, feeds=feeds)


@pytest.mark.parametrize("name", ["strides", "zooms"])
def test_factors_and_divisors_never_pass_64_bits(name):
    g = Graph(19)
    g.check(*CHAINS[name](g, 70), feeds=feeds_for(g))


def test_named_sizes_survive_the_text_and_may_be_zero():
    g = Graph(19)
    x = g.input("k")
    z = x
    for _ in range(12):
        z = g.Slice(z, g.Div(g.Shape(z), [4]), [-1])
    proto = g.model(z)
    assert "ctrl.let" in print_ir(lowered(proto, "convert-onnx-to-linalg"))
    model = through_text(proto)
    for length in 0, 5, 1000:
        wanted = given = noise(length)
        for _ in range(12):
            wanted = wanted[len(wanted) // 4 : -1]
        np.testing.assert_array_equal(model.run({x: given})[z], wanted)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["crops", "transposed_diamonds", "sequence_insertions"])
def test_a_chain_that_is_too_long_to_recurse_through(name):
    """Each step would take several of Python's 1000 frames."""
    g = Graph(19)
    g.check(*CHAINS[name](g, 400), feeds=feeds_for(g))
