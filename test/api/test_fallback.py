"""Nodes that run in onnxruntime, on request."""

import json
import pickle

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, assert_close, noise, reference
from stepwell.runtime.model import CompiledModel
from stepwell.tools.main import execute

# Unique is compiled, but not for strings.
TEXT = """<ir_version: 10, opset_import: ["" : 20, "ai.onnx.ml" : 3]>
labels (string[n] words, float[n, 2] x) => (string[n] label, seq(map(int64, float)) maps) {
    [unique] distinct, firsts, ids = Unique(words)
    table = Constant<value = float[2, 2] {1, -1, -1, 1}>()
    rows = Gather(table, ids)
    scaled = Mul(rows, x)
    best = ArgMax<axis = 1, keepdims = 0>(scaled)
    names = ai.onnx.ml.LabelEncoder<keys_int64s = [0, 1], values_strings = ["no", "yes"]>(best)
    [again] kinds, places, numbers = Unique(names)
    label = Gather(kinds, numbers)
    maps = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 4]>(scaled)
}"""
FEEDS = {"words": np.array(["a", "b", "b"], object), "x": np.ones((3, 2), np.float32)}


def parts_of(proto, tmp_path, capsys, *options):
    onnx.save(proto, tmp_path / "m.onnx")
    assert execute(["check", str(tmp_path / "m.onnx"), "--json", "--fallback", *options]) == 0
    return [(part["place"], part["nodes"]) for part in json.loads(capsys.readouterr().out)["parts"]]


def test_a_refused_form_of_an_op_runs_only_on_request(tmp_path, capsys, caplog):
    proto = onnx.parser.parse_model(TEXT)
    with pytest.raises(stepwell.Error, match="--fallback, or fallback='onnxruntime'"):
        stepwell.compile(proto)
    model = stepwell.compile(proto, fallback="onnxruntime")
    [line] = caplog.messages
    assert "node 'unique' (Unique): this op is not supported for strings" in line
    label, maps = reference(proto, FEEDS)
    for each in model, pickle.loads(pickle.dumps(model)):
        results = each.run(FEEDS)
        assert (results["label"].tolist(), results["maps"]) == (label.tolist(), maps)
    assert model.outputs[1].type == "maps[?] from int64 to float32"
    assert model.run(FEEDS | {"words": ["b", "a", "a"]})["label"].tolist() == ["yes", "no", "no"]
    places = [(place, len(nodes)) for place, nodes in parts_of(proto, tmp_path, capsys)]
    assert places == [("onnxruntime", 1), ("cpu", 5), ("onnxruntime", 1), ("cpu", 1)]
    with pytest.raises(stepwell.Error, match="cannot save a model of which a part runs in onnx"):
        model.save(tmp_path / "m.stepwell")


def branches():
    g = Graph()
    x = g.input("n", 4, name="x")
    left = g.Exp(g.Tanh(g.Neg(x, name="a"), name="b"), name="c")
    right = g.Abs(g.Tanh(g.Relu(x, name="d"), name="e"), name="f")
    return g.model(g.Add(left, right, name="g"), "a_out0", x, g.constant([1, 2]))


@pytest.mark.parametrize(
    ("deny", "parts"),
    [
        (["Tanh"], [("cpu", "ad"), ("onnxruntime", "be"), ("cpu", "cfg")]),
        (["a", "c"], [("onnxruntime", "a"), ("cpu", "bdef"), ("onnxruntime", "c"), ("cpu", "g")]),
        (["d", "Tanh", "Neg"], [("onnxruntime", "abde"), ("cpu", "cfg")]),
    ],
)
def test_denied_nodes_make_the_fewest_parts(deny, parts, tmp_path, capsys):
    proto = branches()
    found = parts_of(proto, tmp_path, capsys, *(f"--deny={name}" for name in deny))
    assert [(place, "".join(sorted(nodes))) for place, nodes in found] == parts
    model = stepwell.compile(proto, fallback="onnxruntime", deny=deny)
    for feeds in {"x": noise(1, 4)}, {"x": noise(3, 4)}:
        assert_close(model.run(feeds).values(), reference(proto, feeds))


def test_a_part_whose_types_onnx_cannot_infer_is_compiled_at_the_first_call():
    g = Graph()
    inverse = g.Inverse(g.input(3, 3), domain="com.microsoft")
    proto = g.model(g.MatMul(inverse, g.weight(3, 5)))
    model = stepwell.compile(proto, fallback="onnxruntime")
    assert_close(model.run(g.feeds()).values(), reference(proto, g.feeds()))


def test_a_part_may_show_only_at_the_first_call_that_it_needs_the_fallback():
    g = Graph(20)
    words = g.Cast(g.Inverse(g.input(2, 2), domain="com.microsoft"), to=8)
    proto = g.model(g.Neg(g.Unique(words, outputs=4)[3]))
    model = stepwell.compile(proto, fallback="onnxruntime")
    assert_close(model.run(g.feeds()).values(), reference(proto, g.feeds()))


def test_a_model_that_is_wrong_gets_no_advice_and_is_a_fault_with_the_fallback(tmp_path, capsys):
    g = Graph()
    proto = g.model(g.MatMul(g.input(2, 3), g.weight(2, 3), name="square"))
    for fallback in None, "onnxruntime":
        with pytest.raises(stepwell.Error, match=r"node 'square'.*sizes 3 and 2") as caught:
            stepwell.compile(proto, fallback=fallback)
        assert "--fallback" not in str(caught.value)
    onnx.save(proto, tmp_path / "m.onnx")
    assert execute(["check", str(tmp_path / "m.onnx"), "--fallback"]) == 1
    assert "onnxruntime failed on the part that ends with node 'square'" in capsys.readouterr().out


def test_a_model_that_needs_no_fallback_is_compiled_whole():
    assert type(stepwell.compile(branches(), fallback="onnxruntime")) is CompiledModel


def test_errors_name_the_input_or_the_node():
    g = Graph()
    proto = g.model(g.Neg(g.Gather(g.weight(3), g.input("n", dtype=np.int64), name="pick")))
    model = stepwell.compile(proto, dims={"n": 1}, fallback="onnxruntime", deny=["pick"])
    with pytest.raises(stepwell.Error, match="onnxruntime failed on the part .* node 'pick'"):  # noqa: RUF043
        model.run({"x0": [7]})
    with pytest.raises(stepwell.Error, match=r"input 'x0' is int64\[2\], but the model takes"):
        model.run({"x0": [0, 1]})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fallback": "torch"}, "the only fallback is 'onnxruntime'"),
        ({"deny": ["Tanh"]}, "needs --fallback"),
        ({"fallback": "onnxruntime", "deny": "Tanh"}, "takes a list"),
        ({"fallback": "onnxruntime", "deny": ["Tan"]}, "did you mean 'Tanh'"),
    ],
)
def test_wrong_requests(options, words):
    with pytest.raises(stepwell.Error, match=words):
        stepwell.compile(branches(), **options)
