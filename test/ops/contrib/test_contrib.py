"""The ops that onnxruntime's optimisers write, against onnxruntime."""

import graphs
import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, assert_close, onnxruntime, reference

MS = {"domain": "com.microsoft"}
X, SIZES = ("n", "s", 16), {"n": 2, "s": 5, "t": 7, "p": 2}
CONV = [("n", 3, "s", 6), (4, 3, 3, 3), (4,)]
ENDS, STARTS = np.int32([5, 3]), np.int32([1, 0])
KEYS = np.int32([[1, 1, 0, 1, 1, 1, 0], [0, 1, 1, 1, 0, 0, 0]])
IDS = np.int32([[3, 1, 4, 1, 5], [2, 6, 5, 3, 5]])
PAST, OTHER = ("n", 2, "p", 8), ("n", "t", 16)


# An input is a shape, a constant, or "" where it is left out.
@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, (16,)], {}),
        ("FastGelu", [X, (16,)], {}),
        ("QuickGelu", [X], {"alpha": 1.3}),
        ("SimplifiedLayerNormalization", [X, (16,)], {"domain": "", "outputs": 2}),
        (
            "FusedMatMul",
            [(4, "n", 3), (5, "n", 4)],
            {"alpha": 0.5, "transA": 1, "transB": 1, "transBatchA": 1, "transBatchB": 1},
        ),
        ("FusedConv", CONV, {"activation": "Clip", "activation_params": [-0.5, 0.5]}),
        ("FusedConv", [*CONV, ("n", 4, "s", 6)], {"activation": "Relu", "pads": [1] * 4}),
        ("RotaryEmbedding", [X, np.int64([2]), (9, 4), (9, 4)], {"interleaved": 1}),
        (
            "RotaryEmbedding",
            [("n", 2, "s", 8), np.int64(IDS), (9, 2), (9, 2)],
            {"rotary_embedding_dim": 4, "num_heads": 2},
        ),
        (
            "RotaryEmbedding",
            [X, np.int64(IDS), (9, 4), (9, 4)],
            {"rotary_embedding_dim": 4, "num_heads": 2},
        ),
        ("TransposeMatMul", [(4, 3), (4, 5)], {"transA": 1, "alpha": 0.5}),
        (
            "FusedGemm",
            [(4, "n"), (5, 4), (5,)],
            {"activation": "ScaledTanh", "activation_alpha": 2.0, "activation_beta": 0.3}
            | {"alpha": 0.5, "beta": 3.0, "transA": 1, "transB": 1},
        ),
        (
            "EmbedLayerNormalization",
            [
                IDS,
                IDS % 2,
                (7, 8),
                (6, 8),
                (2, 8),
                (8,),
                (8,),
                np.int32(np.arange(5) < ENDS[:, None]),
            ],
            {"outputs": 3},
        ),
        ("MultiHeadAttention", [X, OTHER, ("n", "t", 6), (38,), KEYS], {"scale": 0.7}),
        ("MultiHeadAttention", [X, X, X, "", ENDS, (1, 2, "s", "s")], {}),
        (
            "MultiHeadAttention",
            [X, X, X, "", "", "", PAST, PAST],
            {"unidirectional": 1, "outputs": 3},
        ),
        ("MultiHeadAttention", [X, PAST, PAST, (48,)], {}),
        ("Attention", [X, (16, 22), (22,), np.r_[ENDS, STARTS]], {"qkv_hidden_sizes": [8, 8, 6]}),
        ("Attention", [X, (16, 48), (48,), KEYS, (2, *PAST)], {"unidirectional": 1, "outputs": 2}),
    ],
)
def test_against_onnxruntime(op_type, inputs, attributes):
    g, heads = Graph(), {"num_heads": 2} if "Attention" in op_type else {}
    names = [g.input(*x) if isinstance(x, tuple) else x for x in inputs]
    outputs = g.node(op_type, *names, **MS | heads | attributes)
    g.check(*[outputs] if isinstance(outputs, str) else outputs, sizes=[SIZES])


@pytest.mark.parametrize("past", [[], ["", KEYS, "", PAST, PAST]])
def test_unidirectional_attention_shows_the_last_query_every_key(past):
    g = Graph()
    inputs = [g.input(*x) if isinstance(x, tuple) else x for x in (X, OTHER, OTHER, *past)]
    outputs = g.MultiHeadAttention(*inputs, num_heads=2, unidirectional=1, outputs=3, **MS)
    g.check(*outputs, sizes=[SIZES | {"s": queries, "t": 5} for queries in (1, 3, 5, 6)])


def test_what_the_optimiser_makes_of_gemm_and_each_activation(tmp_path):
    g = Graph()
    x = g.input("n", 8)
    activations = {
        **{name: {} for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")},
        **{name: {"alpha": 0.3} for name in ("Elu", "LeakyRelu", "ThresholdedRelu")},
        "HardSigmoid": {"alpha": 0.7, "beta": 0.1},
        "Selu": {"gamma": 2.0},
    }
    outputs = [
        g.node(name, g.Gemm(x, g.weight(8, 5), g.weight(5)), **attributes)
        for name, attributes in activations.items()
    ]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "m.onnx")
    onnxruntime.InferenceSession(g.model(*outputs).SerializeToString(), options)
    optimised, feeds = onnx.load(tmp_path / "m.onnx"), g.feeds(n=3)
    assert {node.op_type for node in optimised.graph.node} == {"FusedGemm"}
    got = stepwell.compile(optimised, graphs.TARGET).run(feeds).values()
    assert_close(got, reference(g.model(*outputs), feeds))


@pytest.mark.parametrize(("kind", "vectors"), [("", 3), ("Simplified", 2)])
def test_skip_normalizations(kind, vectors):
    g = Graph()
    inputs = g.input(*X), g.input(*X[1:]), *(g.weight(16) for _ in range(vectors))
    y, _, _, total = g.node(f"Skip{kind}LayerNormalization", *inputs, outputs=4, **MS)
    g.nodes[0].output[1:3] = "", ""
    g.check(y, total, sizes=[SIZES])


@pytest.mark.parametrize("packed", [2, 3])
def test_packed_inputs(packed):
    """onnxruntime has no CPU kernel for these, so it gets the same numbers apart."""
    apart, g = Graph(), Graph()
    y = apart.MultiHeadAttention(*(apart.input(*X) for _ in range(3)), num_heads=2, **MS)
    feeds = apart.feeds(**SIZES)
    parts = [x.reshape(2, 5, 2, 8) for x in feeds.values()][-packed:]
    own = {g.input(*X): feeds["x0"]} if packed == 2 else {}
    own[g.input("n", "s", 2, packed, 8)] = np.stack(parts, 3)
    model = stepwell.compile(g.model(g.MultiHeadAttention(*own, num_heads=2, **MS)))
    assert_close(model.run(own).values(), reference(apart.model(y), feeds))


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "message"),
    [
        ("MultiHeadAttention", [X, X, X], {"num_heads": "two"}, "'num_heads' must be int"),
        ("MultiHeadAttention", [X, X, X], {}, "missing a required .*'num_heads'"),
        ("MultiHeadAttention", [X, X], {"num_heads": 2}, "must have ranks"),
        ("FusedConv", CONV, {"pads": [0.5] * 4}, r"'pads' must be Sequence\[int\]"),
        ("MultiHeadAttention", [X, X, X, "", "", "", PAST, PAST], {"num_heads": 2}, "present_key"),
        ("FusedGemm", [(2, 3), (3, 4)], {"activation": "Swish"}, "'Swish', not one of Celu"),
        (
            "RotaryEmbedding",
            [X, (1,), (9, 3), (9, 3)],
            {"rotary_embedding_dim": 4, "num_heads": 2},
            "has 3 columns, but must have 2, or 4",
        ),
        ("BiasGelu", ["", (16,)], {}, "'x' must be Tensor, not None"),
        ("BiasGelu", [X, (15,)], {}, "axis 0 of the bias has size 15, but must have 16"),
    ],
)
def test_refusals(op_type, inputs, attributes, message):
    g = Graph()
    y = g.node(op_type, *(x and g.input(*x) for x in inputs), **MS | attributes)
    with pytest.raises(stepwell.Error, match=message):
        stepwell.compile(g.model(y))


@pytest.mark.parametrize("has_beams", [False, True])
def test_multi_head_attention_whose_past_is_a_fixed_buffer(has_beams):
    """It equals the node that is given just the rows in use, from the right beams."""

    def layer(is_buffer):
        g = Graph()
        inputs = [g.input(4, "s", 16, name=name) for name in "qkv"] + [""] * 3
        inputs += [g.input(4, 2, "p", 8, name=name) for name in ("keys", "values")]
        if is_buffer:
            inputs.append(g.input(1, dtype=np.int32, name="length"))
        if is_buffer and has_beams:
            inputs.append(g.input(2, 2, "p", dtype=np.int32, name="beams"))
        attributes = {"num_heads": 2, "unidirectional": 1, "domain": "com.microsoft"}
        return g, g.model(*g.MultiHeadAttention(*inputs, outputs=3, name="layer", **attributes))

    g, proto = layer(True)
    model = stepwell.compile(proto, graphs.TARGET)
    beams = np.random.default_rng(0).integers(0, 2, (2, 2, 9), np.int32)
    owners = (beams + np.int32([0, 2])[:, None, None]).reshape(4, 1, 9, 1)
    for new, length in (3, 0), (1, 5), (1, 8):
        feeds = g.feeds(s=new, p=9) | {"length": np.int32([length])}
        plain = {name: feeds[name] for name in "qkv"}
        for name in "keys", "values":
            rows = np.take_along_axis(feeds[name], owners, 0) if has_beams else feeds[name]
            plain[name] = np.ascontiguousarray(rows[:, :, :length])
        if has_beams:
            feeds["beams"] = beams
        y, *presents = reference(layer(False)[1], plain)
        buffers = [feeds["keys"].copy(), feeds["values"].copy()]
        for buffer, present in zip(buffers, presents, strict=True):
            buffer[:, :, length : length + new] = present[:, :, length:]
        assert_close(model.run(feeds).values(), [y, *buffers])
    with pytest.raises(stepwell.Error, match=r"'layer'.*10 tokens, but the past's buffer has 9"):
        model.run(feeds | {"length": np.int32([9])})
