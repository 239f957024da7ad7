"""Strings, maps and images, against onnxruntime."""

import io
import pickle
import sys

import graphs
import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, reference, slow_but_for
from onnx import TensorProto, helper
from PIL import Image
from stepwell.runtime.guard import run_guarded
from stepwell.runtime.libraries.functions import prepared

ML = "ai.onnx.ml"
PIECES = [
    "a",
    "b",
    "ab",
    "the",
    "Cat",
    " ",
    "  ",
    ",",
    "-",
    "é",
    "Straße",
    "ΟΔΟΣ",
    "日本",
    "🙂",
    "_9",
]
# onnxruntime's default locale is not on every machine.
LOCALE = {"win32": "en-US", "darwin": "en_US.UTF-8"}.get(sys.platform, "C.UTF-8")


def texts(*shape, most=6, seed=0):
    random = np.random.default_rng(seed)
    count = int(np.prod(shape))
    items = ["".join(random.choice(PIECES, random.integers(most + 1))) for _ in range(count)]
    return np.array(items, object).reshape(shape)


def strings(*items):
    return np.array(items, object)


def plain(value):
    if isinstance(value, list):
        return list(map(plain, value))
    return (value.dtype, value.shape, value.tolist()) if isinstance(value, np.ndarray) else value


def check(g, outputs, *cases):
    proto = g.model(*outputs)
    for opset in proto.opset_import:
        opset.version = 4 if opset.domain == ML else opset.version
    model = stepwell.compile(proto, graphs.TARGET, disable=["plan-memory"])
    for case in cases:
        feeds = dict(zip((value.name for value in g.inputs), case, strict=True))
        wanted = plain(reference(proto, feeds))
        assert plain([*model.run(feeds).values()]) == wanted
        if graphs.TARGET == "cpu":
            assert plain([*run_guarded(model.artifact, feeds).values()]) == wanted
    return model


def test_ops_that_move_strings():
    g = Graph(20)
    x, y = g.input("n", 3, dtype=object), g.input("n", 3, dtype=object)
    both = g.Concat(x, g.Expand(strings("é", "", "c"), g.Shape(x)), y, axis=1)
    same = g.Equal(x, y)
    outputs = [
        g.Transpose(g.Gather(both, [8, 0, -5], axis=1)),
        g.Where(same, x, strings("other")),
        g.Compress(g.Reshape(y, [-1]), g.Reshape(same, [-1])),
        g.Tile(g.Slice(x, [2], [0], [1], [-1]), [1, 2]),
        g.StringConcat(g.Unsqueeze(g.StringConcat(x, strings("+")), [1]), g.Unsqueeze(y, [2])),
        *g.Split(both, num_outputs=3, axis=1, outputs=3),
        g.Identity(x),
    ]
    cases = [(texts(n, 3, most=1), texts(n, 3, most=1, seed=1)) for n in (1, 40)]
    check(g, outputs, *cases, (np.full((2, 3), "", object),) * 2)


def subgraph(nodes, inputs, outputs):
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    return helper.make_graph(nodes, "inner", inputs, results)


def test_strings_pass_through_branches_loops_and_sequences():
    g, node, info = Graph(20), helper.make_node, helper.make_tensor_value_info
    x, flag, trips = g.input("n", dtype=object), g.input(dtype=bool), g.input(dtype=np.int64)
    chosen = g.If(
        flag,
        then_branch=subgraph([node("Concat", [x, x], ["twice"], axis=0)], [], ["twice"]),
        else_branch=subgraph([node("Constant", [], ["k"], value_strings=["ü"])], [], ["k"]),
    )
    ports = [("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("s", 8, [None])]
    steps = [node("StringConcat", ["s", x], ["longer"]), node("Identity", ["go"], ["on"])]
    body = subgraph(steps, [info(*port) for port in ports], ["on", "longer"])
    items = g.SequenceInsert(g.SequenceInsert(g.SequenceEmpty(dtype=8), x), chosen)
    outputs = [chosen, g.Loop(trips, np.array(True), x, body=body), items]
    check(g, outputs, *((texts(3), np.array(on), np.array(3 * on)) for on in (True, False)))


def test_a_sequence_of_strings_is_an_input():
    g = Graph(20)
    g.inputs.append(helper.make_tensor_sequence_value_info("s", TensorProto.STRING, [None]))
    model = stepwell.compile(g.model(g.ConcatFromSequence("s", axis=0)), graphs.TARGET)
    [joined] = model.run({"s": [["a", "bé"], strings(), np.array(["c"])]}).values()
    assert joined.tolist() == ["a", "bé", "c"]


@pytest.mark.parametrize("delimiter", slow_but_for(["", " ", "ab", "é"], "", "ab"))
def test_split(delimiter):
    g = Graph(20)
    x = g.input("n", 2, dtype=object)
    limits = [{}, {"maxsplit": 1}]
    splits = [g.StringSplit(x, delimiter=delimiter, outputs=2, **limit) for limit in limits]
    check(g, [y for split in splits for y in split], [texts(60, 2)], [texts(2, 2, most=0)])


@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": "[^ ,-]+", "mincharnum": 3, "mark": 1},
        {"tokenexp": r"\b\w\w+\b|é+"},
        {"tokenexp": "a|ab|the", "mincharnum": 2},
        {"tokenexp": "."},
        {"separators": [" +", ",", "é"], "mincharnum": 2, "mark": 1},
        {"separators": [""]},
    ],
    ids=str,
)
def test_tokenizer(attributes):
    g = Graph(20)
    attributes = {"mark": 0, "mincharnum": 1, "pad_value": "#", **attributes}
    y = g.Tokenizer(g.input("n", dtype=object), domain="com.microsoft", **attributes)
    check(g, [y], [texts(80)], [strings("", "")], [strings("a b", "ab")])


@pytest.mark.parametrize("action", slow_but_for(["LOWER", "UPPER", "NONE"], "LOWER"))
def test_normalizer(action):
    g = Graph(20)
    x = g.input("n", dtype=object)
    forms = [{}, *({"stopwords": ["the", "É", "cat"], "is_case_sensitive": n} for n in (0, 1))]
    outputs = [g.StringNormalizer(x, case_change_action=action, locale=LOCALE, **f) for f in forms]
    model = check(g, outputs, [texts(60, most=2)], [strings("the", "the")], [strings("É", "Cat")])
    # Unicode's simple mappings. For these letters, onnxruntime's differ from system to system.
    wanted = {"LOWER": "iᾀǆ", "UPPER": "İᾈǄ", "NONE": "İᾀǆ"}[action]
    for result in model.run({x: strings("İᾀǆ")}).values():
        assert result.tolist() == [wanted]


def test_patterns_are_those_of_re2():
    g = Graph(20)
    x = g.input("n", dtype=object)
    check(g, [g.RegexFullMatch(x, pattern=p) for p in (r"\pL*", "(a|b)+.?")], [texts(80, most=2)])
    with pytest.raises(stepwell.Error, match=r"node 'bad'.*is no pattern of RE2"):
        stepwell.compile(g.model(g.RegexFullMatch(x, pattern="(?=a)", name="bad")))


def test_casts():
    g = Graph(20)
    x, floats, whole = g.input(4, dtype=object), g.input(7), g.input(3, dtype=np.int64)
    outputs = [g.Cast(x, to=to) for to in (TensorProto.FLOAT, TensorProto.INT32, 8)]
    outputs += [g.Cast(value, to=8) for value in (floats, whole, g.Cast(whole, to=13))]
    numbers = np.float32([0.1, -0.0, 1e20, np.nan, np.inf, -np.inf, 3]), np.int64([0, -5, 2**62])
    model = check(g, outputs, [strings("12", " -3.75", "1e3", "+7 kg"), *numbers])
    with pytest.raises(stepwell.Error, match=r"node 'Cast_\d': 'kg' is not a number"):
        model.run(dict(zip(["x0", "x1", "x2"], [["1", "kg", "2", "3"], *numbers], strict=True)))
    again = model.run(dict(zip(["x0", "x1", "x2"], [list("1234"), *numbers], strict=True)))
    assert again[outputs[1]].tolist() == [1, 2, 3, 4]


def test_tables_of_strings():
    g = Graph(20)
    x, numbers = g.input("n", dtype=object), g.input("n", dtype=np.int64)
    keys = list(dict.fromkeys(texts(3000, most=3, seed=5)))
    ints = [n * n - 9 for n in range(len(keys))]
    categories = {"cats_strings": keys, "cats_int64s": ints, "domain": ML}
    as_tensor = onnx.numpy_helper.from_array
    outputs = [
        g.LabelEncoder(x, keys_strings=keys, values_int64s=ints, default_int64=77, domain=ML),
        g.LabelEncoder(x, keys_strings=keys, values_strings=keys[::-1], domain=ML),
        g.LabelEncoder(numbers, keys_int64s=[3, -2, 5], values_strings=["c", "", "é"], domain=ML),
        g.LabelEncoder(
            x,
            keys_tensor=as_tensor(strings("a", "b")),
            values_tensor=as_tensor(strings("x", "y")),
            default_tensor=as_tensor(strings("?")),
            domain=ML,
        ),
        g.OneHotEncoder(x, cats_strings=keys[:30], domain=ML),
        g.CategoryMapper(x, default_int64=-7, **categories),
        g.CategoryMapper(numbers, default_string="none", **categories),
    ]
    check(g, outputs, [texts(300, most=3), np.arange(-10, 290)])


def test_grams_of_strings():
    g = Graph(20)
    pool = ["a", "é", "the", "a", "b", "the", "a"]
    sizes = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 1}
    places = {"ngram_counts": [0, 3], "ngram_indexes": [4, 3, 2, 1, 0], "pool_strings": pool}
    y = g.TfIdfVectorizer(g.input("n", "m", dtype=object), mode="TF", **sizes, **places)
    check(g, [y], [texts(5, 200, most=1)])


def map_input(g, keys, values):
    type = helper.make_map_type_proto(keys, helper.make_tensor_type_proto(values, []))
    g.inputs.append(helper.make_value_info("m", type))
    return "m"


def test_maps_are_inputs():
    g = Graph(20)
    x = map_input(g, TensorProto.STRING, TensorProto.FLOAT)
    y = g.DictVectorizer(x, string_vocabulary=["b", "é", "a"], domain=ML)
    model = check(g, [y], [{"a": 1.5, "unknown": 2.0, "é": -1.0}])
    assert model.inputs[0].type == "map from string to float32"
    with pytest.raises(stepwell.Error, match="input 'm' must be a dict, not ndarray"):
        model.run({"m": np.zeros(3)})


def test_a_map_of_strings():
    """onnxruntime's Python package cannot pass one."""
    g = Graph(20)
    x = map_input(g, TensorProto.INT64, TensorProto.STRING)
    outputs = [g.DictVectorizer(x, int64_vocabulary=[7, 1, 3], domain=ML)]
    for form, to in ("DENSE", "TO_STRING"), ("DENSE", "TO_FLOAT"), ("SPARSE", "TO_INT64"):
        outputs.append(g.CastMap(x, cast_to=to, map_form=form, max_map=5, domain=ML))
    results = stepwell.compile(g.model(*outputs), graphs.TARGET).run(
        {x: {7: "3", 0: "-1", 3: "12"}}
    )
    rows = [["3", "", "12"], ["-1", "12", "3"], [-1.0, 12.0, 3.0], [-1, 0, 0, 12, 0]]
    assert [y.tolist() for y in results.values()] == [[row] for row in rows]


def test_gather_takes_whole_rows():
    """onnxruntime keeps only the first string of each."""
    g, x = Graph(20), texts(3, 4, seed=2)
    model = stepwell.compile(g.model(g.Gather(g.input(3, 4, dtype=object), [2, 0])), graphs.TARGET)
    assert plain([*model.run({"x0": x}).values()]) == plain([x[[2, 0]]])


@pytest.mark.parametrize(
    "labels", [{"classlabels_strings": ["é", "b"]}, {"classlabels_ints": [4, 2]}]
)
def test_labels_and_maps_are_outputs_also_of_an_artifact(labels, tmp_path):
    g = Graph(20)
    weights = {"coefficients": [1.0, -1.0], "intercepts": [0.0, 0.5]}
    label, scores = g.LinearClassifier(g.input("n", 1), outputs=2, domain=ML, **weights, **labels)
    keys = {name.replace("_ints", "_int64s"): value for name, value in labels.items()}
    x = np.float32([[2], [-1], [0]])
    model = check(g, [label, g.ZipMap(scores, domain=ML, **keys)], [x])
    model.save(tmp_path / "m.stepwell")
    for again in stepwell.load(tmp_path / "m.stepwell"), pickle.loads(pickle.dumps(model)):
        assert again.outputs == model.outputs
        assert plain([*again.run({"x0": x}).values()]) == plain([*model.run({"x0": x}).values()])


def test_what_passes_for_strings():
    g = Graph(20)
    model = stepwell.compile(g.model(g.Identity(g.input("n", dtype=object))), graphs.TARGET)

    def run(value):
        return model.run({"x0": value})["Identity_0_out0"].tolist()

    for value in ["a\0b", "é"], np.array(["a\0b", "é"]), strings(b"a\0b", "é".encode()):
        assert run(value) == ["a\0b", "é"]
    assert run(strings("a", None, np.nan)) == ["a", "None", "nan"]
    for value, fault in [
        (np.zeros(2), r"is float64\[2\], but the model takes string\[n\]"),
        (strings("a")[None], r"is string\[1, 1\], but"),
        (strings(b"\xff"), "must be valid UTF-8"),
        (["a", ["b"]], "lists of equal lengths"),
    ]:
        with pytest.raises(stepwell.Error, match=f"input 'x0'.*{fault}"):
            run(value)


def test_other_ops_refuse_strings_by_name():
    g = Graph(20)
    y = g.ScatterElements(g.input(2, dtype=object), [0], strings("a"), reduction="add", name="s")
    with pytest.raises(stepwell.Error, match=r"node 's'.*not supported for strings"):
        stepwell.compile(g.model(y))


def test_images(monkeypatch, tmp_path):
    g = Graph(20)
    data = g.input("n", dtype=np.uint8)
    proto = g.model(g.ImageDecoder(data, pixel_format="BGR", name="read"))
    model = stepwell.compile(proto, graphs.TARGET)
    pixels, file = graphs.codes(5, 7, 3, dtype=np.uint8), io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    whole = np.frombuffer(file.getvalue(), np.uint8)
    np.testing.assert_array_equal(model.run({data: whole})["read_out0"], pixels[..., ::-1])
    for damaged in whole[:60], whole[:0]:
        assert model.run({data: damaged})["read_out0"].shape == (0, 0, 3)

    model.save(tmp_path / "m.stepwell")
    prepared.cache_clear()
    monkeypatch.setitem(sys.modules, "PIL", None)
    monkeypatch.delitem(sys.modules, "stepwell.runtime.libraries.images")
    advice = r"node 'read'.*needs Pillow; `pip install 'stepwell\[images\]'`"
    with pytest.raises(stepwell.Error, match=advice):
        stepwell.compile(proto)
    with pytest.raises(stepwell.Error, match=advice):
        stepwell.load(tmp_path / "m.stepwell").run({data: whole})


def test_a_stream_carries_strings():
    g = Graph(20)
    seen = g.Concat(g.input("n", dtype=object), g.input("m", dtype=object), axis=0)
    model = stepwell.compile(g.model(seen), graphs.TARGET, carry={seen: "x0"})
    stream = model.stream({"x0": ["é"]})
    for word in "a", "":
        stream.run({"x1": [word]})
    assert stream.state()["x0"].tolist() == ["é", "a", ""]
