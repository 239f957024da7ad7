"""Sequences and optionals: packed and listed, through control flow, and at the model's edge."""

import numpy as np
import onnx
import pytest
import stepwell
from graphs import assert_close, compile_with_tiling, noise, reference
from stepwell.tools.main import execute


def parse(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18]>' + text)


def check(text, *cases):
    """Compile once, verifying after each pass, and compare with onnxruntime."""
    proto = parse(text)
    model = compile_with_tiling(proto, "cpu")
    for case in cases:
        feeds = {
            info.name: np.asarray(x) if isinstance(x, int) else x
            for info, x in zip(model.inputs, case, strict=True)
        }
        for got, wanted in zip(model.run(feeds).values(), reference(proto, feeds), strict=True):
            assert type(got) is type(wanted)
            if wanted is not None:
                assert_close(*((got, wanted) if isinstance(got, list) else ([got], [wanted])))
    return model


def rows(*counts):
    return [noise(count, 3, seed=seed) for seed, count in enumerate(counts)]


def fails(model, message, *inputs):
    with pytest.raises(stepwell.Error, match=message):
        model.run({info.name: x for info, x in zip(model.inputs, inputs, strict=True)})


def test_positions_from_data():
    model = check(
        """g (seq(float[n, 3]) s, float[m, 3] x, int64 p) => (a, more, fewer, rest, count) {
          a = SequenceAt(s, p)
          more = SequenceInsert(s, x, p)
          fewer = SequenceErase(more, p)
          rest = SequenceErase(s)
          count = SequenceLength(more)
        }""",
        *((rows(2, 0, 4), noise(5, 3), p) for p in (0, 1, 2, -1, -3)),
        (rows(0), noise(0, 3), 0),
    )
    for p in 3, -4, 2**63 - 1, -(2**63):
        fails(model, "out of range for a sequence of length 3", rows(1, 1, 1), noise(1, 3), p)
    fails(model, "out of range|is empty", [], noise(1, 3), 0)
    fails(model, r"'s\[1\]' is float32\[3\], but .* float32\[\?, 3\]", [*rows(1), noise(3)], 0, 0)
    fails(model, "must be a list of arrays", noise(2, 2, 3), noise(1, 3), 0)


def test_a_listed_sequence_leaves_no_trace():
    model = check(
        """g (float[n, 4] x) => (y) <int64 last = {-1}, int64 one = {1}> {
          columns = SplitToSequence <axis = 1, keepdims = 0> (x)
          end = SequenceAt(columns, last)
          moved = SequenceInsert(columns, end, one)
          fewer = SequenceErase(moved)
          y = ConcatFromSequence <axis = -1, new_axis = 1> (fewer)
        }""",
        [noise(3, 4)],
        [noise(0, 4)],
    )
    assert model.outputs[0].shape == ("n", 4)


@pytest.mark.parametrize("axis", [0, 1])
def test_split_and_concat_with_open_sizes(axis):
    model = check(
        f"""g (float[m, n] x, int64 width, int64[k] widths) => (even, uneven, units, y, z) {{
          even = SplitToSequence <axis = {axis}> (x, width)
          uneven = SplitToSequence <axis = {axis}> (x, widths)
          units = SplitToSequence <axis = {axis}, keepdims = 0> (x)
          y = ConcatFromSequence <axis = {axis}> (uneven)
          z = ConcatFromSequence <axis = -1, new_axis = 1> (units)
        }}""",
        (noise(7, 7), 3, np.array([2, 0, 5])),
        (noise(70, 70), 100, np.array([70])),
    )
    fails(model, "must be positive", noise(2, 2), 0, [2])
    for widths in [1], [1, 2], [-1, 2], []:
        fails(model, "must add up to 2|is empty", noise(2, 2), 1, widths)


def test_concat_checks_the_items():
    model = check("g (seq(float[m, n]) s) => (y) { y = ConcatFromSequence <axis = 1> (s) }")
    fails(model, "sizes 2 and 1 along axis 0", rows(2, 1))
    fails(model, "the sequence is empty", [])


def test_a_loop_reads_the_sequence_that_it_builds():
    check(
        """g (float[n] x, int64 trips) => (all, stacked) <bool yes = {1}, int64 last = {-1}> {
          start = SequenceConstruct(x)
          all = Loop(trips, yes, start) <body = b (int64 i, bool c, s) => (bool c, t) {
            before = SequenceAt(s, last)
            next = Add(before, x)
            t = SequenceInsert(s, next)
          }>
          stacked = ConcatFromSequence <axis = 0, new_axis = 1> (all)
        }""",
        *((noise(n), trips) for n, trips in ((3, 0), (5, 40), (0, 2))),
    )


def test_branches_with_different_lengths_and_ranks():
    check(
        """g (bool c, float[n] x, float y) => (s) {
          s = If(c) <then_branch = a () => (p) { p = SequenceConstruct(x, y) },
                     else_branch = b () => (q) { q = SequenceEmpty() }>
        }""",
        *((c, noise(2), noise()) for c in (True, False)),
    )


def test_map_changes_type_and_rank():
    model = check(
        """g (seq(float[n, 3]) s, seq(float[n, 3]) t) => (seq(float) sums, seq(bool[n, 3]) signs) {
          sums, signs = SequenceMap(s, t) <body = b (float[n, 3] x, float[n, 3] y) =>
                                                    (float sum, bool[n, 3] sign) {
            sum = ReduceSum <keepdims = 0> (x)
            sign = Less(x, y)
          }>
        }""",
        (rows(2, 0, 5), rows(1, 1, 5)),
        ([], []),
    )
    fails(model, "lengths 1 and 2", rows(1), rows(1, 1))


OPTIONAL = """g (float[n] x, optional(float[n]) bias) => (y, same) {
  has = OptionalHasElement(bias)
  y = If(has) <then_branch = a () => (p) { b = OptionalGetElement(bias) p = Add(x, b) },
               else_branch = b () => (q) { q = Neg(x) }>
  same = Identity(bias)
}"""


def test_an_optional_input_may_be_left_out(tmp_path):
    check(OPTIONAL, (noise(3), noise(3, seed=1)), (noise(3), None)).save(tmp_path / "m")
    model = stepwell.load(tmp_path / "m")
    assert str(model.inputs[1]) == "bias: optional float32[n]"
    assert model.run({"x": [1, 2]})["same"] is None
    fails(model, "input 'x' makes n 3", noise(3), noise(2))


def test_an_empty_optional_has_no_value():
    model = check("g (optional(float[2]) x) => (y) { y = OptionalGetElement(x) }")
    fails(model, "an optional is empty", None)


def test_an_empty_optional_needs_no_rank():
    check(
        """g (bool c, float[n, 2] x) => (y) {
          y = If(c) <then_branch = a () => (p) { p = Optional(x) },
                     else_branch = b () => (q) { q = Optional <type: type_proto = float[]> () }>
        }""",
        *((c, noise(3, 2)) for c in (True, False)),
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Relu(s)", "is a sequence, but must be a tensor"),
        ("y = SequenceLength(x)", "is a tensor, but must be a sequence"),
        ("y = SequenceInsert(s, i)", "the item must be float32"),
        ("y = SequenceAt(s, i)", "must be known to have one rank"),
        ("e = SequenceEmpty() y = SequenceErase(e)", "the sequence is empty"),
        ("y = Optional()", "attribute 'type' must be"),
        (
            "y = Loop(i, , s) <body = b (n, c, t) => (c, u) { u = Identity(x) }>",
            "on one path",
        ),
        ("y = Loop(i, ) <body = b (n, c) => (c, u) { u = Identity(s) }>", "only the carried"),
    ],
)
def test_refusals(nodes, message):
    with pytest.raises(stepwell.Error, match=message):
        stepwell.compile(parse(f"g (seq(float[]) s, float[2] x, int64 i) => (y) {{ {nodes} }}"))


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = "g (seq(float[n]) s, optional(float) o) => (t, p) { t = Identity(s) p = Identity(o) }"
    onnx.save(parse(text), "m.onnx")
    np.save("a.npy", np.float32([1, 2]))
    printed = "t: sequence of 2\n  0: float32[2] = [1, 2]\n  1: float32[2] = [1, 2]\np: absent\n"
    execute(["run", "m.onnx", "--input", "s=a.npy", "--input", "s=a.npy", "-o", "out.npz"])
    assert capsys.readouterr().out == printed
    np.savez("in.npz", **{key.replace("t", "s"): x for key, x in np.load("out.npz").items()})
    execute(["run", "m.onnx", "--inputs", "in.npz"])
    assert capsys.readouterr().out == printed
    execute(["run", "m.onnx"])
    assert "s sequence of 2, o float32[]" in capsys.readouterr().err
