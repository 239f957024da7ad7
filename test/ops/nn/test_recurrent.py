"""RNN, GRU and LSTM against onnxruntime."""

import numpy as np
import pytest
import stepwell
from graphs import Graph, assert_close, noise, reference

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FITTED = {"activation_alpha": [0.3, 0.8, 0.1], "activation_beta": [0.4, 1.2]}


def layer(g, op_type, x, *optional, hidden=20, **attributes):
    d, rows = 1 + (attributes.get("direction") == "bidirectional"), GATES[op_type] * hidden
    weights = g.weight(d, rows, 5), g.weight(d, rows, hidden), g.weight(d, 2 * rows)
    outputs = 2 + (op_type == "LSTM")
    return g.node(
        op_type, x, *weights, *optional, outputs=outputs, hidden_size=hidden, **attributes
    )


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("RNN", {"direction": "bidirectional", "activations": ["Relu", "Softsign"]}),
        ("GRU", {"direction": "reverse", "clip": 0.5}),
        ("GRU", {"direction": "bidirectional", "linear_before_reset": 1}),
        ("LSTM", {"direction": "bidirectional", "clip": 0.7}),
        ("LSTM", {"activations": ["HardSigmoid", "ScaledTanh", "LeakyRelu"], **FITTED}),
        ("LSTM", {"input_forget": 1}),
    ],
)
def test_sequences_of_different_lengths(op_type, attributes):
    g, d = Graph(opset=7), 1 + (attributes.get("direction") == "bidirectional")
    x, optional = g.input("t", "n", 5), [g.input("n", dtype=np.int32), g.input(d, "n", 20)]
    if op_type == "LSTM":
        optional += [g.input(d, "n", 20), g.weight(d, 60)]
    feeds = g.feeds(t=6, n=4) | {"x1": np.int32([6, 3, 0, 1])}
    model = g.check(*layer(g, op_type, x, *optional, **attributes), feeds=feeds)
    with pytest.raises(stepwell.Error, match="sequence length is out of range"):
        model.run(feeds | {"x1": np.int32([7, 3, 0, 1])})


def test_batch_first_and_empty():
    g, first = Graph(), Graph()
    proto = g.model(*layer(g, "LSTM", g.input("t", "n", 5), direction="bidirectional"))
    outputs = layer(first, "LSTM", first.input("n", "t", 5), direction="bidirectional", layout=1)
    model, x = stepwell.compile(first.model(*outputs)), noise(7, 3, 5)
    y, h, c = reference(proto, {"x0": x})
    wanted = y.transpose(2, 0, 1, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)
    assert_close(model.run({"x0": x.swapaxes(0, 1)}).values(), wanted)
    for n, t in (0, 4), (3, 0):
        wanted = [np.zeros(shape, np.float32) for shape in [(n, t, 2, 20), *[(n, 2, 20)] * 2]]
        assert_close(model.run({"x0": noise(n, t, 5)}).values(), wanted)


@pytest.mark.parametrize(
    ("shape", "attributes", "message"),
    [
        ((2, 3, 4), {}, "axis 2 of W has size 5, but must have 4"),
        ((2, 5), {}, "must have rank 3"),
        ((2, 3, 5), {"direction": "up"}, "not one of forward"),
        ((2, 3, 5), {"activations": ["Tanh"]}, "expected 2 activations"),
        ((2, 3, 5), {"activations": ["Tanh", "Gelu"]}, "'Gelu' is not one of Relu"),
    ],
)
def test_refusals(shape, attributes, message):
    g = Graph()
    with pytest.raises(stepwell.Error, match=message):
        stepwell.compile(g.model(*layer(g, "GRU", g.input(*shape), **attributes)))
