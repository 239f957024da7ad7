"""Any schedule that `check` accepts gives the same values.

The long mode is `STEPWELL_RANDOM_GRAPHS=500 pytest -m "" test/targets/test_random_schedules.py`.
"""

import os
from contextlib import suppress
from random import Random

import numpy as np
import pytest
from blocks import Blocks
from devices import require_gpu
from graphs import (
    INTEGER_TILINGS,
    Graph,
    assert_close,
    codes,
    for_this_machine,
    reference,
    slow_but_for,
)
from networks import attention
from random_graphs import RandomGraph
from stepwell.analysis.declined import Declined
from stepwell.analysis.kernel_info import KernelInfo
from stepwell.api.modules import open_module
from stepwell.dialects.levels import Level
from stepwell.dialects.syntax import quote
from stepwell.driver.compiler import build, lower_to
from stepwell.driver.options import Options, ScheduleFile
from stepwell.driver.pass_manager import run_pipeline
from stepwell.driver.registry import target_of
from stepwell.driver.schedule_files import launch_sites
from stepwell.errors import ScheduleError
from stepwell.runtime.guard import run_guarded
from stepwell.runtime.model import CompiledModel
from stepwell.targets.schedule import IllegalScheduleError

ROUNDS = int(os.environ.get("STEPWELL_RANDOM_GRAPHS", 20)) // 20 or 1
STEPS = 8


def convolutions(random):
    g = Graph()
    x = g.input(1, 16, "h", random.choice([9, "w"]))
    y = g.Relu(g.conv(x, 16, random.choice([16, 24, 40]), strides=[random.choice([1, 2])] * 2))
    pooled = g.MaxPool(y, kernel_shape=[2, 2])
    return g, [pooled], {"h": random.randint(4, 14), "w": random.randint(4, 14)}


def product(random):
    g = Graph()
    depth = random.choice([24, 1100])
    y = g.MatMul(g.input(2, "n", depth), g.Mul(g.weight(depth, random.choice([10, 48, 70])), 0.1))
    return g, [g.Softmax(y)], {"n": random.randint(1, 40)}


def half_product(random):
    g = Graph()
    y = g.MatMul(g.input("n", 40, dtype=np.float16), g.input(40, 24, dtype=np.float16))
    return g, [g.Cast(y, to=1)], {"n": random.randint(1, 70)}


def integer_product(random):
    g = Graph()
    y = g.MatMulInteger(g.input("n", 24, dtype=np.uint8), codes(24, 20) // 2, np.uint8(3))
    return g, [y], {"n": random.randint(1, 30)}


def gated_blocks(random):
    """The input is exact in 8 bits, so that the result does not depend on how it is rounded."""
    g = Graph()
    x = g.Sign(g.input("n", 128))
    form = {"block": random.choice([16, 64]), "has_zeros": random.random() < 0.5}
    level = random.choice([1, 4])
    gate, up = (Blocks(128, 40, seed=n, **form).multiply(g, x, level) for n in range(2))
    return g, [g.Mul(g.Relu(gate), up)], {"n": random.randint(1, 40)}


def attending(random):
    g, y = attention(size=random.choice([8, 20]), form="guarded")
    return g, [y], {"n": random.randint(1, 40), "m": random.randint(1, 150)}


def rearranging(random):
    g = Graph()
    x = g.input(2, 3, "h", 20)
    outputs = g.Transpose(x, perm=[0, 2, 3, 1]), g.CumSum(x, np.int64(2)), g.ReduceSum(x, [0, 2])
    return g, outputs, {"h": random.randint(1, 50)}


def random_graph(random):
    graph = RandomGraph(random)
    while len(graph.shapes) < graph.length:
        graph.grow()
    return graph.g, [list(graph.shapes)[-1]], graph.sizes


# With the schedules that each must meet on a CPU and on a GPU, so that no kind goes untested.
NETWORKS = {
    convolutions: ("cpu.winograd", "cuda.matrix"),
    product: ("cpu.register_tile", "cuda.matrix"),
    half_product: ("cpu.register_tile", "cuda.matrix"),
    integer_product: ("cpu.register_tile", "cuda.matrix"),
    gated_blocks: ("cpu.register_tile", "cuda.matrix"),
    attending: ("cpu.attention", "cuda.attention"),
    rearranging: ("cpu.routine", "cuda.threads"),
    random_graph: (None, None),
}


def layout_line(node, kind, random):
    """Fields that must be set before the weights are packed."""
    width = random.choice([16, 32, 48, 64])
    if kind == "cpu.winograd":
        tile = [random.randint(1, 4), random.randint(2, 4)]
        return f"{quote(node)}: #cpu.winograd<width = {width}, tile = {tile}>"
    return f"{quote(node)}: #cpu.register_tile<width = {width}>"


def at_kernels_level(g, proto, target, kind, random):
    nodes = [node.name for node in g.nodes if node.op_type in ("Conv", "MatMul", "MatMulInteger")]
    lines = ""
    if nodes and kind in ("cpu.winograd", "cpu.register_tile"):
        lines = layout_line(nodes[0], kind, random)
    elif nodes and kind is None and target.startswith("cpu"):
        lines = f"{quote(nodes[0])}: #cpu.register_tile<columns = i{random.randint(0, 3)}>"
    for text in lines, "":
        module = open_module(proto, target)
        options = Options(["plan-memory"], ScheduleFile("lines", text))
        try:
            lower_to(Level.KERNELS, module, options=options)
            run_pipeline(module, "approximate-math,expand-narrow-types,select-schedules")
        except ScheduleError:
            assert kind is None
        else:
            return module


def wander(op, target, random):
    """Perhaps start from another kind of schedule, and then change one field after another."""
    kernel = KernelInfo(op, target.processor)
    schedule = op.schedule
    if random.random() < 0.2:
        kind = random.choice(target.schedules)
        with suppress(IllegalScheduleError):
            other = kind.select(kernel, target, kind.of())
            if not isinstance(other, Declined):
                other.check(kernel, target)
                schedule = other
    for _ in range(STEPS):
        by_field = {}
        for other in schedule.alternatives(kernel, target):
            [name] = [
                name for name, value in other.values.items() if value != schedule.values[name]
            ]
            by_field.setdefault(name, []).append(other)
        schedule = random.choice(random.choice(list(by_field.values())))
    op.set_schedule(schedule)


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("family", slow_but_for(["cpu", "cuda"], "cpu"))
@pytest.mark.parametrize("network", NETWORKS, ids=lambda network: network.__name__)
def test_random_legal_schedules_give_the_same_values(network, family, seed):
    random = Random(f"{network.__name__} {family} {seed}")
    g, outputs, sizes = network(random)
    proto = g.model(*outputs)
    if family == "cuda":
        require_gpu()
    name = random.choice(INTEGER_TILINGS) if family == "cpu" else "cuda:sm_80"
    kind = NETWORKS[network][family == "cuda"]
    module = at_kernels_level(g, proto, name, kind, random)
    sites = {site.op: site.op.schedule for site in launch_sites(module)}
    assert kind is None or kind in {schedule.name for schedule in sites.values()}
    for op in sites:
        wander(op, target_of(module).for_kernel(op.parent_op()), random)
    print(name, *(op.schedule for op in sites), sep="\n")
    assert not sites or any(op.schedule != selected for op, selected in sites.items())

    run_pipeline(module, "kernels-to-loops")
    feeds = g.feeds(**sizes)
    if family == "cpu":
        got = run_guarded(for_this_machine(module).artifact, feeds)
    else:
        got = CompiledModel(build(module)).run(feeds)
    tolerance = {half_product: 4e-3, random_graph: 1e-3}.get(network, 1e-4)
    assert_close(got.values(), reference(proto, feeds), tolerance)
