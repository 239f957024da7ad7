"""Small models with a state, and plain runs of them that a stream must equal."""

from dataclasses import dataclass

import numpy as np
import onnx
from graphs import Graph, assert_close, noise

HEADS, SIZE = 2, 8


@dataclass
class Stateful:
    """`step(n)` gives the inputs of run `n`. A `token` of 9 or more fails it at its very end."""

    proto: onnx.ModelProto
    carry: dict
    initial: dict
    step: object
    axis: int | None  # along which it is updated in place


def _ending(g, y):
    token = g.input(1, dtype=np.int64, name="token")
    late = g.Add(token, g.Cast(g.Greater(g.ReduceMax(y, keepdims=0), 1e30), to=7))
    return g.Mul(y, g.Gather(g.constant(noise(9)), late, name="lookup"))


def _with_token(step):
    return lambda n: {"token": np.int64([n % 9]), **step(n)}


def _new_rows(n, batch=2):
    return noise(batch, HEADS, 1 + n % 3, SIZE, seed=n)


def concat():
    g = Graph()
    past = g.input("b", HEADS, "p", SIZE, name="past")
    present = g.Concat(past, g.Tanh(g.input("b", HEADS, "s", SIZE, name="x")), axis=2)
    y = g.Add(g.ReduceSum(present, [2]), g.ReduceSum(past, [2]))
    initial = {"past": noise(2, HEADS, 0, SIZE)}
    step = _with_token(lambda n: {"x": _new_rows(n)})
    return Stateful(g.model(_ending(g, y), present), {present: past}, initial, step, 2)


def attention():
    g = Graph(opset=23)
    x = g.input("b", HEADS, "s", SIZE, name="x")
    pasts = [g.input("b", HEADS, "p", SIZE, name=name) for name in ("keys", "values")]
    y, *presents = g.Attention(x, g.Neg(x), g.Exp(x), "", *pasts, outputs=3, is_causal=1)
    initial = {name: noise(2, HEADS, 3, SIZE) for name in pasts}
    step = _with_token(lambda n: {"x": _new_rows(n)})
    carry = dict(zip(presents, pasts, strict=True))
    return Stateful(g.model(_ending(g, y), *presents), carry, initial, step, 2)


def grouped(lags=(0, 0), rows=0):
    """A sequence that lags writes over rows that the state has. So do all in a fixed buffer."""
    g = Graph()
    x = g.input("b", "s", 4 * HEADS * SIZE, name="x")
    pasts = [g.input("b", HEADS, "p", "size", name=name) for name in ("keys", "values")]
    lengths = g.input("b", dtype=np.int32, name="last"), g.input(dtype=np.int32, name="total")
    heads = {"num_heads": 2 * HEADS, "kv_num_heads": HEADS, "domain": "com.microsoft"}
    y, *presents = g.GroupQueryAttention(x, "", "", *pasts, *lengths, outputs=3, **heads)

    def step(n):
        x = noise(len(lags), 1 if n else 4, 4 * HEADS * SIZE, seed=n)
        total = np.array(4 + n, np.int32)
        return {"x": x, "last": total - 1 - np.int32(lags), "total": total}

    initial = {name: noise(len(lags), HEADS, rows, SIZE) for name in pasts}
    carry = dict(zip(presents, pasts, strict=True))
    return Stateful(g.model(_ending(g, y), *presents), carry, initial, _with_token(step), 2)


def scatter(mode="linear", reads_old=False):
    g = Graph(opset=24)
    past = g.input(2, HEADS, 24, SIZE, name="past")
    x = g.input(2, HEADS, "s", SIZE, name="x")
    present = g.TensorScatter(past, x, g.input(2, dtype=np.int64, name="at"), mode=mode)
    y = g.ReduceSum(g.Mul(present, past) if reads_old else present, [2])
    stride = 1 if mode == "linear" else 11
    step = _with_token(lambda n: {"x": _new_rows(n), "at": np.int64([stride * n, n + 2])})
    initial = {"past": noise(2, HEADS, 24, SIZE)}
    return Stateful(g.model(_ending(g, y), present), {present: past}, initial, step, 2)


def history():
    """A filter's last samples move in every run, so they are not updated in place."""
    g = Graph()
    past = g.input(1, 3, 4, name="past")
    samples = g.Concat(past, g.input(1, 3, "s", name="x"), axis=2)
    present = g.Slice(samples, [-4], [2**31], [2])
    y = g.Conv(samples, g.weight(2, 3, 5))
    step = _with_token(lambda n: {"x": noise(1, 3, 1 + n % 6, seed=n)})
    initial = {"past": noise(1, 3, 4)}
    return Stateful(g.model(_ending(g, y), present), {present: past}, initial, step, None)


MODELS = {
    "concat": concat,
    "attention": attention,
    "grouped": grouped,
    "padded": lambda: grouped(lags=(0, 2)),
    "buffer": lambda: grouped(rows=40),
    "scatter": scatter,
    "ring": lambda: scatter("circular"),
    "old_value": lambda: scatter(reads_old=True),
    "history": history,
}


class PlainRuns:
    """Feeds the state back by hand. `run(feeds)` gives all outputs in order."""

    def __init__(self, case, run):
        self.case, self.run, self.state = case, run, dict(case.initial)

    def step(self, feeds):
        names = [value.name for value in self.case.proto.graph.output]
        outputs = dict(zip(names, self.run(feeds | self.state), strict=True))
        self.state = {old: outputs.pop(new) for new, old in self.case.carry.items()}
        return outputs


def assert_same(got, wanted):
    assert list(got) == list(wanted)
    assert_close(got.values(), wanted.values(), 1e-5)
