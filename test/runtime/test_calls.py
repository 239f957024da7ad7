"""Calls of a compiled model: odd ones work, and wrong ones are refused and do no harm."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import stepwell
from graphs import Graph, noise
from platforms import needs_fork

WEIGHT = noise(64, 200)


@pytest.fixture(scope="module")
def model():
    g = Graph()
    y = g.Add(g.MatMul(g.input("batch", 64, name="x"), WEIGHT), g.input("batch", 1, name="shift"))
    return stepwell.compile(g.model(g.Relu(y)), threads=3)


def check(model, x):
    [y] = model.run({"x": x, "shift": np.ones((len(x), 1), np.float32)}).values()
    np.testing.assert_allclose(y, np.maximum(np.float32(x) @ WEIGHT + 1, 0), atol=1e-4)
    return y


@pytest.mark.parametrize(
    "x",
    [
        noise(3, 128)[:, ::2],
        np.asfortranarray(noise(3, 64)),
        np.frombuffer(b"\0" + noise(3, 64).tobytes(), np.float32, offset=1).reshape(3, 64),
        noise(3, 64).astype(">f4"),
        noise(3, 64).tolist(),
        noise(0, 64),
    ],
    ids=["strided", "fortran", "unaligned", "big-endian", "list", "empty"],
)
def test_odd_arrays(model, x):
    check(model, x)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"shift": None}, "input 'shift' is missing"),
        ({"mask": 1}, "there is no input 'mask'"),
        (
            {"x": np.zeros((3, 64))},
            r"'x' is float64\[3, 64\], but the model takes float32\[batch, 64",
        ),
        ({"x": noise(64)}, r"'x' is float32\[64\]"),
        ({"x": noise(3, 65)}, r"'x' is float32\[3, 65\]"),
        ({"x": noise(2, 64)}, "node 'Add_.*2 and 3"),
        ({"x": "text"}, "input 'x' is str"),
    ],
)
def test_wrong_calls(model, changes, message):
    feeds = {"x": noise(3, 64), "shift": noise(3, 1), **changes}
    with pytest.raises(stepwell.Error, match=message):
        model.run({name: value for name, value in feeds.items() if value is not None})
    check(model, noise(3, 64))


def test_results_belong_to_the_caller(model):
    first = check(model, noise(5, 64, seed=1))
    kept = first.copy()
    check(model, noise(5, 64, seed=2))[:] = 0
    np.testing.assert_array_equal(first, kept)


def test_threads_share_a_model(model):
    def work(seed):
        for _ in range(30):
            check(model, noise(300 + seed, 64, seed=seed))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


@needs_fork
def test_a_forked_child_runs_without_its_parents_threads(model):
    check(model, noise(500, 64))
    if (child := os.fork()) == 0:
        try:
            check(model, noise(500, 64))
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("index", [7, -8, 2**62])
def test_an_index_out_of_range_names_its_node(threads, index):
    g = Graph()
    table, ids = noise(7, 40), g.input("n", dtype=np.int64)
    y = g.Add(g.Gather(noise(9, 40), g.Mul(ids, np.int64(0))), g.Gather(table, ids, name="{word}"))
    model, good = stepwell.compile(g.model(y), threads=threads), np.full(5000, -7)
    with pytest.raises(stepwell.Error, match=r"node '\{word\}' \(Gather\): .* size 7"):
        model.run({"x0": np.append(good, index)})
    np.testing.assert_array_equal(model.run({"x0": good})[y][-1], noise(9, 40)[0] + table[0])


def test_a_size_that_does_not_fit_names_its_node():
    g = Graph()
    model = stepwell.compile(g.model(g.Add(g.input("a"), g.input("b"), name="größe")))
    with pytest.raises(stepwell.Error, match=r"'größe' \(Add\): cannot broadcast sizes 2 and 3"):
        model.run({"x0": noise(2), "x1": noise(3)})


def test_it_also_names_the_inputs_that_the_model_says_are_alike(tmp_path):
    g = Graph()
    model = stepwell.compile(g.model(g.Add(g.input("a"), g.input("a"), name="sum")))
    model.save(tmp_path / "m.stepwell", general=True)
    message = r"'sum' \(Add\): cannot broadcast .*input 'x0' is 2 and axis 0 of input 'x1' is 3"
    for one in model, stepwell.load(tmp_path / "m.stepwell"):
        with pytest.raises(stepwell.Error, match=message):
            one.run({"x0": noise(2), "x1": noise(3)})


def test_integer_division_does_not_trap():
    g = Graph()
    y = g.Div(g.input(3, dtype=np.int32), g.input(3, dtype=np.int32), name="ratio")
    model = stepwell.compile(g.model(y))
    with pytest.raises(stepwell.Error, match=r"'ratio' .*division by zero"):
        model.run({"x0": [1, 2, 3], "x1": [1, 0, 1]})
    assert model.run({"x0": [-7, -(2**31), 7], "x1": [2, -1, -1]})[y].tolist() == [-3, -(2**31), -7]


def test_too_much_memory_names_its_node():
    g = Graph()
    model = stepwell.compile(g.model(g.ConstantOfShape([2**24, 2**23], name="mask")))
    with pytest.raises(stepwell.Error, match=f"node 'mask' needs {2**49} bytes"):
        model.run({})


def test_outputs_that_are_inputs_weights_or_sizes():
    g = Graph()
    x, w = g.input("n", 2), g.weight(100)
    y = g.Neg(x)
    model = g.check(x, w, y, g.Identity(y), g.Shape(x), sizes=[{"n": 3}])
    feeds = g.feeds(n=3)
    arrays = [*feeds.values(), *model.run(feeds).values()]
    assert not any(np.shares_memory(a, b) for n, a in enumerate(arrays) for b in arrays[:n])
