"""Attention, RotaryEmbedding, Einsum and GroupedMatMul, with symbolic sizes."""

import graphs
import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, noise


def test_grouped_heads_with_a_past_and_a_mask():
    g = Graph(opset=23)
    q, k, v = g.input("n", "s", 32), g.input("n", "s", 16), g.input("n", "s", 12)
    mask, pasts = g.input("n", 1, "s", "t"), [g.input("n", 2, "p", size) for size in (8, 6)]
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    outputs = g.Attention(q, k, v, mask, *pasts, outputs=3, is_causal=1, softcap=2.0, **heads)
    sizes = [{"n": 2, "s": 19, "p": 3, "t": 22}, {"n": 1, "s": 1, "p": 40, "t": 41}]
    model = g.check(*outputs, sizes=sizes)
    assert model.run(g.feeds(n=2, s=0, p=0, t=0))[outputs[0]].shape == (2, 0, 24)
    with pytest.raises(stepwell.Error, match="the mask covers 9 keys, but there are 5"):
        model.run(g.feeds(n=1, s=2, p=3, t=9))


def test_every_size_symbolic():
    g = Graph(opset=23)
    y = g.Attention(g.input(*"nhsd"), g.input(*"ngtd"), g.input(*"ngte"))
    sizes = {"n": 2, "h": 6, "g": 2, "s": 5, "t": 17, "d": 4, "e": 3}
    model = g.check(y, sizes=[sizes])
    assert not model.run(g.feeds(**sizes | {"t": 0}))[y].any()
    for heads in 0, 4:
        with pytest.raises(stepwell.Error, match=f"6 query heads cannot share {heads} key heads"):
            model.run(g.feeds(**sizes | {"g": heads}))


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    g = Graph(opset=23)
    x, ids = g.input("n", "s", 24), g.input("n", "s", dtype=np.int64)
    attributes = {"num_heads": 2, "rotary_embedding_dim": 8, "interleaved": interleaved}
    y = g.RotaryEmbedding(x, g.weight(9, 4), g.weight(9, 4), ids, **attributes)
    feeds = g.feeds(n=2, s=3) | {ids: np.int64([[0, 8, 2], [5, 5, 1]])}
    with pytest.raises(stepwell.Error, match="out of range"):
        g.check(y, feeds=feeds).run(feeds | {ids: feeds[ids] + 1})


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij, ...jk", [("n", 1, 3, 4), (5, 4, "n")]),
        ("ba,Bc", [("n", 3), (2, 4)]),
        ("iji,jk->ki", [("n", 3, "n"), (3, 2)]),
        ("ab,cd,bc,de->ae", [("n", 3), (4, 5), (3, 4), (5, "n")]),
        ("ij,jk->k", [("n", 1), (4, 3)]),
        ("i...,,i->...", [("n", 2), (), ("n",)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_einsum(equation, shapes, dtype):
    g = Graph()
    y = g.Einsum(*(g.input(*shape, dtype=dtype) for shape in shapes), equation=equation)
    model = stepwell.compile(g.model(y))
    for feeds in g.feeds(n=7), g.feeds(n=0):
        assert_close(model.run(feeds).values(), [np.einsum(equation, *feeds.values())])


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij,jk", "2 terms for 1 inputs"),
        ("ijk...", "does not fit"),
        ("ii", "a diagonal has sizes 2 and 3"),
        ("ij->k", "must come from an input"),
        ("i.j", "must be letters"),
    ],
)
def test_bad_equations(equation, message):
    g = Graph()
    with pytest.raises(stepwell.Error, match=message):
        stepwell.compile(g.model(g.Einsum(g.input(2, 3), equation=equation)))


@pytest.mark.parametrize("transposed", [0, 1])
def test_grouped_matmul(transposed):
    g, w = Graph(opset=29), noise(3, 20, 37)
    x, groups = g.input("m", 20), g.input("m", 2, dtype=np.int64)
    y = g.GroupedMatMul(x, w.swapaxes(1, 2) if transposed else w, groups, transB=transposed)
    model, rows, chosen = stepwell.compile(g.model(y)), noise(2, 20), np.int64([[2, 0], [1, 1]])
    wanted = np.einsum("mk,mskn->msn", rows, w[chosen])
    assert_close(model.run({x: rows, groups: chosen}).values(), [wanted])
    with pytest.raises(stepwell.Error, match="out of range"):
        model.run({x: rows, groups: chosen + 1})


@pytest.mark.parametrize("equation", ["ij,jk,jk->ik", "ij,jk,jk->ijk", "...j,jk,jk->k"])
def test_einsum_broadcasts_open_axes_of_size_1(equation):
    g = Graph()
    y = g.Einsum(g.input(2, "a"), g.input("b", 3), g.input(4, "c"), equation=equation)
    model = stepwell.compile(g.model(y), graphs.TARGET)
    for a, b, c in (1, 4, 3), (4, 1, 1), (1, 1, 3), (4, 4, 3):
        feeds = g.feeds(a=a, b=b, c=c)
        wanted = np.einsum(equation.replace("...", "i"), *feeds.values())
        assert_close(model.run(feeds).values(), [wanted])
    with pytest.raises(stepwell.Error, match="cannot broadcast sizes"):
        model.run(g.feeds(a=2, b=4, c=3))
