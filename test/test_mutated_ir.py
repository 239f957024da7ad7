"""Changed IR is refused with its place, or runs. If it means the same, it gives the same values.

The long mode is `STEPWELL_RANDOM_GRAPHS=500 pytest -n auto test/test_mutated_ir.py`.
"""

import os
import re
from difflib import unified_diff
from functools import cache
from random import Random

import mutations
import numpy as np
import onnx.parser
import pytest
from devices import require_gpu
from graphs import Graph, assert_close, codes, noise, parse, reference
from networks import attention
from stepwell.api.artifacts import build_from
from stepwell.api.modules import open_module
from stepwell.api.settings import Settings
from stepwell.dialects.levels import LEVELS_BY_NAME, Level
from stepwell.dialects.lin.ops import ScheduledOp
from stepwell.dialects.text import Source, print_ir
from stepwell.driver.compiler import lower_to
from stepwell.driver.options import Options, no_progress
from stepwell.driver.pass_manager import run_pipeline
from stepwell.errors import InternalError, ModelError, RunError
from stepwell.frontend.bindings import Bindings
from stepwell.runtime.guard import run_guarded
from stepwell.runtime.model import CompiledModel

ROUNDS = int(os.environ.get("STEPWELL_RANDOM_GRAPHS", 20)) // 20 or 1
TARGETS = {"cpu": "cpu", "cuda": "cuda:sm_80"}
# A line and a column, a node, or a constant.
PLACE = re.compile(r"^m\.mlir:\d+:\d+: |nodes? '|constant '")


def product():
    g = Graph()
    y = g.Relu(g.Add(g.MatMul(g.input(9, 20), g.weight(20, 24)), g.weight(24)))
    return g.model(y), g.feeds()


def two_inputs():
    g = Graph()
    x = g.input(2, "n", 18)
    y = g.MatMul(g.Mul(x, g.input(18)), g.input(2, 18, 17))
    return g.model(g.Softmax(y), g.ReduceMax(x, [1])), g.feeds(n=5)


def convolutions():
    g = Graph()
    y = g.silu(g.conv(g.input(1, 16, 8, 10), 16, 16))
    y = g.conv(g.Concat(y, g.MaxPool(y, kernel_shape=[3, 3], pads=[1] * 4), axis=1), 32, 8, 1)
    return g.model(y), g.feeds()


def attending():
    g, y = attention(queries=17, keys=20, size=8, form="guarded")
    return g.model(y), g.feeds()


def quantized():
    g = Graph()
    y = g.MatMulInteger(g.input(5, 24, dtype=np.uint8), codes(24, 20) // 2, np.uint8(3))
    return g.model(g.Mul(g.Cast(y, to=1), 0.01)), g.feeds()


def irregular():
    """A branch, a loop that appends, a routine, and indices and sizes from data."""
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
    g (bool c, float[6] x, int64[2] picks) => (rows, kept, picked) {
        t = If(c) <then_branch = a () => (p) { p = Concat<axis = 0>(x, x) },
                   else_branch = b () => (q) { q = Neg(x) }>
        count = Constant<value_int = 3>()
        rows = Loop(count, "") <body = step (int64 i, bool go) => (bool more, float[6] row) {
            more = Identity(go)
            row = Mul(x, x)
        }>
        zero = Constant<value_float = 0.0>()
        positive = Greater(t, zero)
        kept = Compress(t, positive)
        picked = Gather(x, picks)
    }""")
    return model, {"c": np.array(True), "x": noise(6), "picks": np.array([4, -1])}


NETWORKS = [product, two_inputs, convolutions, attending, quantized, irregular]
# Without an arena, every buffer has guard pages of its own.
OPTIONS = Options(disable=["plan-memory"])


@cache
def text_of(network, family, stage):
    module = open_module(network()[0], TARGETS[family])
    if stage == "unfused":
        run_pipeline(module, "infer-shapes,convert-onnx-to-linalg")
    elif stage == "selected":
        lower_to(Level.KERNELS, module, options=OPTIONS)
        run_pipeline(module, "approximate-math,expand-narrow-types,select-schedules")
    else:
        lower_to(LEVELS_BY_NAME[stage], module, options=OPTIONS)
    return print_ir(module)


def artifact_of(text, family):
    settings = Settings(TARGETS[family], disable=OPTIONS.disable)
    return build_from(Source(text, "m.mlir"), settings, no_progress, Bindings())


def try_to_compile(text, family):
    """The artifact, or None if the text is refused as it should be."""
    try:
        return artifact_of(text, family)
    except ModelError as error:
        assert PLACE.search(str(error)), error
        return None


def assert_same_values(artifact, network):
    proto, feeds = network()
    if artifact.program.chip:
        require_gpu()
        got = CompiledModel(artifact).run(feeds)
    else:
        got = run_guarded(artifact, feeds)
    assert_close(got.values(), reference(proto, feeds))


def run_on_any_inputs(artifact, network, may_stray):
    """The types of the inputs may have changed, and so may the checks."""
    feeds = {}
    for info, array in zip(artifact.program.inputs, network()[1].values(), strict=True):
        shape = [size if isinstance(size, int) else 5 for size in info.shape]
        feeds[info.name] = np.resize(array, shape).astype(info.dtype)
    try:
        run_guarded(artifact, feeds)
    except RunError:
        pass
    except InternalError as error:
        assert may_stray and "outside its buffers" in str(error), error


def show_changes(before, after):
    print(*unified_diff(before.splitlines(), after.splitlines(), lineterm=""), sep="\n")


def cases(*quick):
    """Each network for each target. All but the quick ones are slow."""
    pairs = [(network, family) for network in NETWORKS for family in TARGETS]
    marked = [pytest.param(*p, marks=[] if p in quick else pytest.mark.slow) for p in pairs]
    return pytest.mark.parametrize(("network", "family"), marked)


each_stage = pytest.mark.parametrize("stage", ["onnx", "unfused", "linalg", "kernels", "loops"])
each_seed = pytest.mark.parametrize("seed", range(ROUNDS))


@each_stage
@cases((product, "cpu"), (quantized, "cpu"))
def test_operand_order_means_nothing(network, family, stage):
    module = parse(text_of(network, family, stage))
    assert mutations.swap_operands(module, Random(0), share=1)
    assert_same_values(artifact_of(print_ir(module), family), network)


@cases((attending, "cpu"), (quantized, "cpu"))
def test_operand_order_costs_no_optimisation(network, family):
    def kernels_and_schedules(module):
        lower_to(Level.KERNELS, module)
        run_pipeline(module, "approximate-math,expand-narrow-types,select-schedules")
        return [op.schedule for op in module.walk() if isinstance(op, ScheduledOp)]

    plain = parse(text_of(network, family, "unfused"))
    swapped = parse(text_of(network, family, "unfused"))
    mutations.swap_operands(swapped, Random(0), share=1)
    assert kernels_and_schedules(swapped) == kernels_and_schedules(plain)


@each_seed
@each_stage
@cases((two_inputs, "cpu"), (irregular, "cpu"))
def test_changes_that_keep_the_meaning_keep_the_values(network, family, stage, seed):
    random = Random(f"{network.__name__} {family} {stage} {seed}")
    text = text_of(network, family, stage)
    has_loops = stage not in ("onnx", "loops")
    module = parse(mutations.rename_loops(text, random) if has_loops else text)
    for mutate in random.choices(mutations.KEEPING_THE_MEANING, k=4):
        mutate(module, random)
    if seed % 2 == 0:
        run_pipeline(module, "cse,canonicalize")
    show_changes(text, print_ir(module))
    assert_same_values(artifact_of(print_ir(module), family), network)


@each_seed
@pytest.mark.parametrize("stage", ["linalg", "selected"])
@cases((product, "cpu"))
def test_any_schedule_is_refused_or_keeps_the_values(network, family, stage, seed):
    random = Random(f"{network.__name__} {family} {stage} {seed}")
    text = text_of(network, family, stage)
    module = parse(text)
    mutations.change_a_field(module, random)
    show_changes(text, print_ir(module))
    if artifact := try_to_compile(print_ir(module), family):
        assert_same_values(artifact, network)


@each_seed
@each_stage
@cases((product, "cpu"), (product, "cuda"))
def test_any_other_change_is_refused_with_its_place_or_runs(network, family, stage, seed):
    text = text_of(network, family, stage)
    if seed % 4 == 3:
        text = print_ir(parse(text), generic=True)
    for number, mutate in enumerate(mutations.CHANGING_THE_TEXT):
        random = Random(f"{network.__name__} {family} {stage} {seed} {number}")
        changed = mutate(text, random)
        show_changes(text, changed)
        artifact = try_to_compile(changed, family)
        # The verifier asks for no proof, and can give none against an address that is computed, or
        # a loop that never ends. A stray access on a GPU would spoil its context for later tests.
        if artifact and family == "cpu" and stage != "loops":
            run_on_any_inputs(artifact, network, may_stray=network in (two_inputs, irregular))
