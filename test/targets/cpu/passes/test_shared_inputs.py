"""Products that share an input run as one kernel, and tied embeddings are stored once."""

import numpy as np
import pytest
import stepwell
from blocks import Blocks
from graphs import Graph, assert_close, compile_with_tiling, noise, reference, slow_but_for

TILING = "cpu:x86-64-v3"


def products_in(model):
    launches = model.artifact.program.launches
    return sum(launch.kernel.startswith("contraction") for launch in launches)


def test_queries_keys_and_values_are_one_product():
    g = Graph()
    x = g.input(2, "n", 40)
    parts = [g.Add(g.MatMul(x, g.weight(40, size)), g.weight(size)) for size in (72, 20, 20)]
    outputs = [g.Softmax(part) for part in parts]
    assert products_in(g.check(*outputs, sizes=[{"n": 1}, {"n": 9}], tiling=TILING)) == 1


def test_a_product_that_is_returned_stays_apart():
    g = Graph()
    x = g.input("n", 40)
    outputs = [g.MatMul(x, g.weight(40, 24)) for _ in range(2)]
    assert products_in(g.check(*outputs, sizes=[{"n": 3}], tiling=TILING)) == 2


def test_a_gate_is_in_the_kernel_of_its_projection():
    g = Graph()
    x = g.input("n", 1100)
    gate, up = (g.MatMul(x, g.Mul(g.weight(1100, 70), 0.1)) for _ in range(2))
    y = g.Mul(g.silu(gate), up)
    assert products_in(g.check(y, sizes=[{"n": 1}, {"n": 20}], tiling=TILING)) == 1


@pytest.mark.parametrize("level", slow_but_for([4, 1], 4))
def test_so_is_one_in_blocks(level):
    gate, up = Blocks(64, 40), Blocks(64, 40, seed=5)
    g = Graph()
    x = g.input("n", 64)
    y = g.Mul(g.Relu(gate.multiply(g, x, level)), up.multiply(g, x, level))
    model = compile_with_tiling(g.model(y), TILING)
    assert products_in(model) == 1
    for feeds in g.feeds(n=1), g.feeds(n=50):
        first, second = (w.product(feeds["x0"], level == 4) for w in (gate, up))
        assert_close(model.run(feeds).values(), [np.maximum(first, 0) * second], 1e-5)


WORDS, WIDTH = 5003, 64


@pytest.mark.parametrize("form", ["transposed", "copy", "almost a copy"])
def test_an_embedding_is_read_from_the_panels_of_its_product(form):
    table = noise(WORDS, WIDTH)
    g = Graph()
    name = g.constant(table)
    rows = g.Gather(name, g.input("n", dtype=np.int64))
    other = table.T.copy()
    other[-1, -1] += form == "almost a copy"
    proto = g.model(g.MatMul(rows, g.Transpose(name) if form == "transposed" else other), rows)
    model = stepwell.compile(proto)
    feeds = {"x0": np.int64([0, 17, WORDS - 1, -2])}
    assert_close(model.run(feeds).values(), reference(proto, feeds))
    copies = round(len(model.artifact.weights) / table.nbytes)
    assert copies == (2 if form == "almost a copy" else 1)


@pytest.mark.parametrize("dtype", slow_but_for([np.float32, np.float16], np.float32))
def test_so_is_one_that_is_stored_transposed(dtype):
    table = noise(WIDTH, 2 * WORDS, dtype=dtype)
    g = Graph()
    name = g.constant(table)
    rows = g.Gather(g.Transpose(name), g.input("n", dtype=np.int64))
    model = compile_with_tiling(g.model(rows, g.MatMul(rows, name)), TILING)
    ids = np.int64([0, 17, 2 * WORDS - 1, -2])
    np.testing.assert_array_equal(model.run({"x0": ids})[rows], table.T[ids])
    assert round(len(model.artifact.weights) / table.nbytes) == 1


@pytest.mark.slow
@pytest.mark.parametrize("level", [4, 1])
def test_so_is_one_in_blocks_of_codes(level):
    weights = Blocks(128, 8 * WORDS)
    g = Graph()
    bytes, scales = g.constant(weights.bytes), g.constant(weights.scales)
    table = g.Reshape(bytes, [8 * WORDS, 64])
    ids = g.input("n", dtype=np.int64)
    rows = g.GatherBlockQuantized(table, ids, scales, block_size=32, domain="com.microsoft")
    model = compile_with_tiling(
        g.model(weights.multiply(g, rows, level, inputs=[bytes, scales])), TILING
    )
    chosen = np.int64([0, 17, 8 * WORDS - 1])
    wanted = weights.product(
        weights.floats()[chosen].reshape(3, 128).astype(np.float32), level == 4
    )
    assert_close(model.run({ids: chosen}).values(), [wanted], 1e-5)
    assert len(model.artifact.weights) < 1.4 * weights.bytes.nbytes
