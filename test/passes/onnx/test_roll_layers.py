"""Repeated layers are compiled once, and each still has its own weights, nodes and state."""

from functools import partial

import graphs
import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, lowered, noise, reference
from states import PlainRuns, Stateful, assert_same
from stepwell.api.modules import open_module
from stepwell.dialects.ctrl import RepeatOp
from stepwell.dialects.lin.ops import GenericOp
from stepwell.dialects.text import print_ir
from stepwell.driver.compiler import list_schedules
from stepwell.driver.options import Options, ScheduleFile, no_progress

WIDTH = 32


def block(g, x, number):
    """Its weights come in three ways, and it looks up a row with an input of its own."""
    codes = g.constant(graphs.codes(WIDTH, WIDTH, seed=number))
    hidden = g.MatMul(g.LayerNormalization(x, g.weight(WIDTH)), g.weight(WIDTH, WIDTH))
    hidden = g.MatMul(g.Tanh(hidden), g.DequantizeLinear(codes, 0.002))
    row = g.input(1, dtype=np.int64, name=f"row{number}")
    bias = g.Gather(g.Identity(g.weight(6, WIDTH)), row, name=f"it's {{layer}} {number}")
    return g.Add(x, g.Add(hidden, bias))


def stack(layers, returns=lambda states: states[-1:]):
    g = Graph()
    states = [g.input("n", WIDTH)]
    for number in range(layers):
        states.append(block(g, states[-1], number))
    return g, returns(states)


def repeats(proto):
    ops = lowered(proto, "infer-shapes,roll-layers").walk()
    return [op.count for op in ops if isinstance(op, RepeatOp)]


def test_the_work_does_not_grow_with_the_layers():
    def generics(layers):
        g, outputs = stack(layers)
        module = lowered(g.model(*outputs), "onnx-to-linalg")
        return sum(isinstance(op, GenericOp) for op in module.walk())

    assert generics(40) == generics(4)


def test_each_layer_has_its_own_weights_results_and_errors():
    g, outputs = stack(5, returns=lambda states: states[2:])
    assert repeats(g.model(*outputs)) == [5]
    model = g.check(*outputs, sizes=[{"n": 1}, {"n": 7}])
    for number in 0, 3:
        with pytest.raises(stepwell.Error, match=rf"node 'it's \{{layer\}} {number}' \(Gather\)"):
            model.run(g.feeds(n=2) | {f"row{number}": np.int64([6])})
    nodes = {name for launch in model.artifact.program.launches for name in launch.nodes}
    assert {node.name for node in g.nodes if node.op_type == "MatMul"} <= nodes


def test_layers_that_reach_further_back_stay_apart():
    g = Graph()
    states = [g.input("n", WIDTH), g.input("n", WIDTH)]
    for number in range(5):
        states.append(g.Mul(block(g, states[-1], number), states[-2]))
    assert repeats(g.model(states[-1])) == []


def test_two_runs_of_layers_are_both_found():
    g = Graph()
    x = g.input("n", WIDTH)
    for number in range(4):
        x = block(g, x, number)
    for _ in range(14):
        x = g.Relu(g.MatMul(x, g.weight(WIDTH, WIDTH)))
    assert repeats(g.model(x)) == [4, 14]
    g.check(x, sizes=[{"n": 3}])


def test_each_layer_draws_its_own_numbers():
    g = Graph()
    x = g.input(1, WIDTH)
    draws = []
    for number in range(4):
        draws.append(g.RandomUniform(shape=[1, WIDTH]))
        x = block(g, g.Add(x, draws[-1]), number)
    proto = g.model(x, *draws)
    assert repeats(proto)
    _, *drawn = stepwell.compile(proto, graphs.TARGET).run(g.feeds()).values()
    assert len({array.tobytes() for array in drawn}) == 4


def test_a_schedule_can_be_for_one_layer():
    g, outputs = stack(4)
    name = [node.name for node in g.nodes if node.op_type == "MatMul"][4]
    file = ScheduleFile("lines", f'"{name}": #cpu.register_tile<width = 8, rows = 1>')
    module = open_module(g.model(*outputs), "cpu:x86-64-v3")
    text = list_schedules(module, no_progress, Options(schedules=file))
    [line] = [line for line in text.splitlines() if "rows = 1," in line]
    assert f'"{name}"' in line


def decoder(layers):
    g = Graph()
    x = g.input("b", "s", WIDTH, name="x")
    lengths = g.input("b", dtype=np.int32, name="last"), g.input(dtype=np.int32, name="total")
    angles = noise(64, 8)
    tables = g.constant(np.cos(angles)), g.constant(np.sin(angles))
    heads = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1, "domain": "com.microsoft"}
    carry = {}
    for number in range(layers):
        pasts = [g.input("b", 1, "p", 16, name=f"{kind}{number}") for kind in "kv"]
        packed = g.MatMul(g.LayerNormalization(x, g.weight(WIDTH)), g.weight(WIDTH, 64))
        inputs = packed, "", "", *pasts, *lengths, *tables
        y, *presents = g.GroupQueryAttention(*inputs, outputs=3, **heads)
        x = g.Add(x, g.Tanh(g.MatMul(y, g.weight(WIDTH, WIDTH))))
        carry |= zip(presents, pasts, strict=True)

    def step(n):
        total = np.array(3 + n, np.int32)
        feeds = {"x": noise(2, 1 if n else 3, WIDTH, seed=n), "total": total}
        return feeds | {"last": total - np.int32([1, 2])}

    initial = {name: noise(2, 1, 0, 16) for name in carry.values()}
    return Stateful(g.model(x, *carry), carry, initial, step, 2)


@pytest.mark.parametrize("disable", graphs.slow_but_for([(), ("hoist-invariants",)], ()), ids=str)
def test_each_layer_updates_its_own_state(disable):
    case = decoder(5)
    assert repeats(case.proto) == [4]  # the first binds the total length
    model = stepwell.compile(case.proto, graphs.TARGET, carry=case.carry, disable=disable)
    assert {state.axis for state in model.artifact.program.carried} == {2}
    stream = model.stream(case.initial)
    plain = PlainRuns(case, partial(reference, case.proto))
    for n in range(4):
        assert_close(stream.run(case.step(n)).values(), plain.step(case.step(n)).values())
    assert_same(stream.state(), plain.state)


@pytest.mark.parametrize("passes", ["infer-shapes,roll-layers", "onnx-to-linalg"])
def test_the_text_of_rolled_layers_compiles(passes, tmp_path):
    g, outputs = stack(4)
    proto = g.model(*outputs)
    (tmp_path / "m.mlir").write_text(print_ir(lowered(proto, passes, "cpu")))
    feeds = g.feeds(n=2)
    assert_close(stepwell.compile(tmp_path / "m.mlir").run(feeds).values(), reference(proto, feeds))
