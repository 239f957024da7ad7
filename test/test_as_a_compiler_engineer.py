"""What a compiler engineer tries first, mostly on MatMul and Relu of 128 x 256 x 192.

Elsewhere are attributes (`passes/test_attributes.py`), the generic form
(`dialects/test_generic_form.py`), and a dialect and a target from outside
(`targets/test_accelerator.py`).
"""

import re
from functools import cache
from pathlib import Path

import pytest
import stepwell
from graphs import Graph, assert_close, for_this_machine, lowered, parse, reference
from stepwell.dialects.levels import Level
from stepwell.dialects.text import print_ir
from stepwell.driver.compiler import lower_to
from stepwell.errors import ModelError
from stepwell.tools.main import execute

pytestmark = pytest.mark.usefixtures("plugins")

PASSES_TO = {
    "onnx": "infer-shapes",
    "linalg": "onnx-to-linalg",
    "kernels": "onnx-to-linalg,linalg-to-kernels",
    "loops": "onnx-to-linalg,linalg-to-kernels,kernels-to-loops",
}
COMMUTE = """
from xdsl.dialects import arith
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

class Swap(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.MulfOp, rewriter):
        rewriter.replace(op, arith.MulfOp(op.rhs, op.lhs))

class Commute(ModulePass):
    name = "commute"

    def apply(self, ctx, op):
        PatternRewriteWalker(Swap(), apply_recursively=False).rewrite_module(op)
"""


@cache
def subject():
    g = Graph()
    y = g.Relu(g.MatMul(g.input(128, 256), g.weight(256, 192), name="fc"))
    return g.model(y), g.feeds()


@cache
def text_at(level):
    return print_ir(lowered(subject()[0], PASSES_TO[level], "cpu:x86-64-v3"))


def edited(text, pattern, replacement):
    text, count = re.subn(pattern, replacement, text)
    assert count, f"the text has no {pattern}"
    return text


def with_panel(mark, level="linalg"):
    """As the first version of the text has it."""
    text = edited(text_at(level), r"stepwell\.version = \d+ : i64, ", "")
    text = edited(text, r" schedule #cpu\.register_tile<.*?>", "")
    return edited(text, r"(lin\.reduce add \[k0 < 256\])", rf"\1 {mark}")


def assert_right(text):
    proto, feeds = subject()
    module = parse(text)
    lower_to(Level.LOOPS, module)
    assert_close(for_this_machine(module).run(feeds).values(), reference(proto, feeds))


def refusal(text):
    """The reason, and the line that the message shows."""
    Path("m.mlir").write_text(text, encoding="utf-8")
    with pytest.raises(ModelError) as caught:
        stepwell.compile("m.mlir")
    place = re.fullmatch(r"m\.mlir:\d+:\d+: (.*)\n(.*)\n *\^", str(caught.value), re.DOTALL)
    assert place, caught.value
    return place[1], place[2]


def opt(text, *options):
    Path("in.mlir").write_text(text, encoding="utf-8")
    assert execute(["opt", "in.mlir", "-o", "out.mlir", *options]) == 0
    return Path("out.mlir").read_text(encoding="utf-8")


@pytest.mark.parametrize("level", ["linalg", "kernels"])
def test_swapping_the_factors_by_hand(level):
    for text in text_at(level), with_panel("panel i1 by 16", level):
        assert_right(edited(text, r"mulf (%\w+), (%\w+)", r"mulf \2, \1"))


def test_a_pass_of_ones_own_that_swaps_the_factors(capsys):
    Path("commute.py").write_text(COMMUTE, encoding="utf-8")
    options = "--plugin=commute.py", "-p", "commute", "--print-ir-after-all", "--time-passes"
    text = opt(text_at("linalg"), *options)
    assert text == edited(text_at("linalg"), r"mulf (%\w+), (%\w+)", r"mulf \2, \1")
    assert re.search(r"// IR after commute\n.*\d s  commute\n", capsys.readouterr().err, re.DOTALL)
    assert_right(text)


@pytest.mark.parametrize("mark", ["i1 by 8", "i1 by 12", "i1 by 24", "i1 by 32"])
def test_another_panel_is_right(mark):
    assert_right(with_panel(f"panel {mark}"))


@pytest.mark.parametrize(
    ("mark", "reason"),
    [
        ("i0 by 16", "its factor is not packed"),
        ("i1 by 0", "a panel has at least one column"),
        ("k0 by 16", "columns names k0, but"),
    ],
)
def test_an_impossible_panel_is_refused(mark, reason):
    assert reason in refusal(with_panel(f"panel {mark}"))[0]


def test_a_schedule_on_a_generic_of_no_node_is_refused_with_its_line(capsys):
    reason, line = refusal(edited(with_panel("panel k0 by 16"), r" loc\(.*\)", ""))
    assert "columns names k0" in reason
    assert "lin.generic [i0 < 128, i1 < 192]" in line
    Path("m.mlir").write_text(with_panel("panel k0 by 16"), encoding="utf-8")
    assert execute(["compile", "m.mlir", "--emit", "loops"]) == 1
    assert re.match(r"error: m\.mlir:\d+:\d+: ", capsys.readouterr().err)


def test_setting_the_rest_of_the_tile():
    fields = "columns = i1, width = 16, rows = 3, unroll = 2, bands = 1"
    text = edited(text_at("kernels"), r"register_tile<.*?>", f"register_tile<{fields}>")
    assert opt(text, "-p", "kernels-to-loops") != text_at("loops")
    assert_right(text)


def test_a_width_that_is_set_early_repacks_the_weights():
    early = print_ir(lowered(subject()[0], "infer-shapes,convert-onnx-to-linalg,fuse"))
    early = edited(early, r"(lin\.generic .*) \{", r"\1 schedule #cpu.register_tile<width = 24> {")
    text = opt(early, "--target=cpu:x86-64-v3", "-p", "onnx-to-linalg")
    assert "i1 mod 24]" in text
    assert_right(text)


@pytest.mark.parametrize("offset", [1, 100000000])
@pytest.mark.parametrize(
    ("level", "op"), [("linalg", "lin.read"), ("kernels", "lin.read"), ("kernels", "lin.write")]
)
def test_an_access_outside_is_refused(level, op, offset):
    access = r"(lin\.read %\w+\[i0)(, k0\])" if op == "lin.read" else r"(%out\[i0)(, i1\])"
    reason, line = refusal(edited(text_at(level), access, rf"\1 + {offset}\2"))
    assert re.match(rf"'{op}': index 0 is \d+ at i0 = \d+, outside an axis of size 128", reason)
    assert f"i0 + {offset}" in line


@pytest.mark.parametrize("level", ["linalg", "kernels"])
def test_winograd_for_wide_vectors_compiled_for_narrow_ones(level):
    g = Graph()
    proto = g.model(g.conv(g.input(1, 16, 12, 12), 16, 64))
    text = print_ir(lowered(proto, PASSES_TO[level], "cpu:x86-64-v4"))
    assert "lin.winograd" in text
    passes = PASSES_TO["loops"].removeprefix(f"{PASSES_TO[level]},")
    model = for_this_machine(parse(opt(text, "--target=cpu:x86-64-v3", "-p", passes)))
    assert_close(model.run(g.feeds()).values(), reference(proto, g.feeds()))


def test_ir_for_the_default_target_names_its_processor():
    text = print_ir(lowered(subject()[0], PASSES_TO["linalg"], "cpu"))
    assert re.search(r'stepwell\.target = "cpu:\w', text)


def test_a_float_mask_is_refused():
    text = edited(text_at("loops"), r"loop\.select %\w+, (%\w+)", r"loop.select \1, \1")
    reason, line = refusal(text)
    assert reason.startswith("'loop.select': it takes a mask of i1")
    assert "loop.select" in line


def test_a_wrong_result_type_is_refused():
    reason, line = refusal(edited(text_at("onnx"), r"(onnx\.MatMul.*128), 192", r"\1, 7"))
    assert "'fc' (MatMul): result 0 is !sym.tensor<[128, 192], f32>, not" in reason
    assert "onnx.MatMul" in line


@pytest.mark.parametrize(
    ("level", "pattern", "replacement", "reason"),
    [
        ("linalg", r"\[i0, k0\]", "[i0, k9]", "symbol 'k9' is not bound here"),
        ("onnx", r"\[128, 256\]", "[128, 255]", "node 'fc' (MatMul)"),
        (
            "kernels",
            r"(%\w+) = kern\.alloc (: !kern\.buffer<\[128)",
            r"%slot = kern.arena [64]\n\1 = kern.slot %slot \2",
            "a buffer of 98304 bytes may not fit a slot of 64",
        ),
    ],
)
def test_slips_are_named(level, pattern, replacement, reason):
    assert reason in refusal(edited(text_at(level), pattern, replacement))[0]


@pytest.mark.parametrize("level", PASSES_TO)
def test_cse_canonicalize_and_dce_at_every_level(level):
    text = opt(text_at(level), "-p", "cse,canonicalize,dce")
    assert "fc" in text
    assert_right(text)


@pytest.mark.parametrize(
    ("type", "body", "advice", "culprit"),
    [
        (
            "tensor<4x4xf32>",
            "%y = linalg.matmul ins(%x, %x : {0}, {0}) outs(%x : {0}) -> {0}",
            "such as onnx.MatMul and lin.generic",
            "linalg.matmul",
        ),
        ("tensor<4xf32>", "%y = onnx.Relu(%x)", "write !sym.tensor<[4], f32>", "tensor<4xf32>"),
        (
            "!sym.tensor<[4], f32>",
            "%n = arith.constant 1 : index\n scf.for %i = %n to %n step %n {{\n}}",
            "cannot be in a function at the linalg level, which holds lin.generic",
            "arith.constant",
        ),
    ],
)
def test_standard_mlir_is_told_what_is_accepted(type, body, advice, culprit):
    reason, line = refusal(f"func.func @main(%x: {type}) {{\n{body.format(type)}\nfunc.return\n}}")
    assert advice in reason
    assert culprit in line
