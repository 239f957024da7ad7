"""`--emit schedules` and `--schedules`: reading and setting schedules by node."""

import codecs
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, assert_close, noise, reference
from networks import detector, encoder
from stepwell.tools.main import execute

V3 = "cpu:x86-64-v3"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    g = Graph()
    x = g.input("n", 32, 16, 16, name="x")
    w = g.weight(32, 32, 3, 3)
    y = g.Relu(g.Conv(x, w, pads=[1] * 4, name="conv"), name="relu")
    for name in "first", 'se"cond é':
        y = g.MatMul(g.Reshape(y, [-1, 32]), g.weight(32, 32), name=name)
    onnx.save(g.model(g.Softmax(y, name="softmax")), "m.onnx")


def emit(what, *options, model="m.onnx", target=V3):
    command = ["compile", model, "--target", target, "--emit", what, "-o", "out.txt", *options]
    assert execute(command) == 0
    return Path("out.txt").read_text(encoding="utf-8")


def given(text):
    Path("s.txt").write_text(text, encoding="utf-8")
    return "--schedules", "s.txt"


def line_of(node, listing):
    return next(line for line in listing.splitlines() if node in line and "(copy" not in line)


def runs_right(text):
    given(text)
    feeds = {"x": noise(2, 32, 16, 16)}
    model = stepwell.compile("m.onnx", schedules="s.txt")
    assert_close(model.run(feeds).values(), reference(onnx.load("m.onnx"), feeds))
    return model


@pytest.mark.parametrize("target", [V3, "cuda:sm_80"])
@pytest.mark.parametrize(
    "network", [None, *(pytest.param(n, marks=pytest.mark.slow) for n in (detector, encoder))]
)
def test_the_listing_gives_the_same_code(network, target):
    if network:
        g, y = network()
        onnx.save(g.model(y), "m.onnx")

    def code(*options):
        """Kernels that are given a schedule are copies, with longer names and in another order."""
        text = re.sub(r'@"([a-z]+\d+)_\d+', r'@"\1', emit("llvm", *options, target=target))
        return sorted(part for part in text.split("\n\n") if part.startswith("define"))

    listing = emit("schedules", target=target)
    assert emit("schedules", *given(listing), target=target) == listing
    assert code(*given(listing)) == code()


def test_an_edited_row_count_gives_other_code_and_the_same_result():
    listing = emit("schedules", target="cpu")
    line = line_of('"first"', listing)
    edited = listing.replace(line, re.sub(r"rows = \d+", "rows = 3", line))
    assert emit("schedules", *given(edited), target="cpu") == edited != listing
    feeds = {"x": noise(2, 32, 16, 16)}
    models = stepwell.compile("m.onnx"), runs_right(edited)
    assert models[0].artifact.program.objects != models[1].artifact.program.objects
    np.testing.assert_equal(*(model.run(feeds) for model in models))


def test_a_kernel_that_two_nodes_share_changes_only_for_the_one_that_is_named():
    listing = emit("schedules", *given('"se\\22cond é": #cpu.register_tile<rows = 2>'))
    assert "rows = 2," in line_of("cond é", listing)
    assert "rows = 6," in line_of('"first"', listing)


@pytest.mark.parametrize(
    "line, sign",
    [
        ('"first": #cpu.register_tile<width = 24>', "[2, 32, 24], f32>"),
        ('"conv": #cpu.register_tile<>', "[2, 4, 3, 3, 8, 16], f32>"),
        ('"relu" (contraction): #cpu.winograd<tile = [2, 3]>', "tile [2, 3]"),
        ('"first": #cpu.vector<along = i1>', "schedule #cpu.vector<along = i1>"),
    ],
)
def test_what_decides_a_layout_is_set_before_packing(line, sign):
    assert sign not in emit("linalg")
    assert sign in emit("linalg", *given(line))
    runs_right(line.replace("24", "48"))


def test_a_file_applies_to_ir_and_to_the_variant_for_another_call():
    Path("k.mlir").write_text(emit("kernels"), encoding="utf-8")
    listing = emit("schedules", *given('"first": #cpu.register_tile<rows = 5>'), model="k.mlir")
    assert "rows = 5," in line_of('"first"', listing)

    g = Graph()
    y = g.Add(g.input("n", 24), g.input("n", 24), name="add")
    given('"add": #cpu.vector<order = [i1]>')  # which has two loops if the sizes may differ
    feeds = {"x0": noise(1, 24), "x1": noise(3, 24)}
    [got] = stepwell.compile(g.model(y), schedules="s.txt").run(feeds).values()
    np.testing.assert_equal(got, feeds["x0"] + feeds["x1"])


@pytest.mark.parametrize(
    "encoding, end", [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_file_as_any_editor_writes_it(encoding, end):
    text = '// faster here\r\n\r\n\t"first" :  #cpu.register_tile<rows=3>  // why\r\n'
    Path("s.txt").write_bytes(codecs.encode(text.replace("\r\n", end), encoding))
    assert "rows = 3," in line_of('"first"', emit("schedules", "--schedules", "s.txt"))


@pytest.mark.parametrize(
    "line, message",
    [
        (
            '"first": #cpu.register_tile<width = 12>',
            "s.txt:2: #cpu.register_tile does not fit nodes .*'first': "
            "width 12 is no multiple of the 8 lanes of cpu:x86-64-v3",
        ),
        ('"first": #cpu.register_tile<unroll = 5>', "s.txt:2: .*unroll 5 does not divide the"),
        ('"first": #cpu.register_tile<columns = i7>', "columns names i7, but the loops are i0 <"),
        ('"first": #cpu.register_tile<rows = 0>', "s.txt:2:29: rows must be a number from 1 to"),
        ('"first": #cpu.register_tile<row = 2>', "has no field 'row'; did you mean 'rows'"),
        ('"first": #cpu.winograd<>', "s.txt:2: .*does not sum over channels and one or two axes"),
        ('"first": #cuda.matrix<>', "cpu:x86-64-v3 has only #cpu.routine"),
        ('"first": #cpu.tile<>', "s.txt:2:.*cpu.tile"),
        ('"conv": #cpu.winograd<tile = [6, 6]>', "a tile would take over 6 products"),
        ('"conv": #cpu.winograd<block = 64, rows = 32>', "bytes of scratch memory"),
        ('"softmax": #cpu.vector<along = k9>', "along names k9, but the loops are"),
        ('"softmax": #cpu.register_tile<>', "it is not one sum of products"),
        ('"frist": #cpu.vector<>', "s.txt:2: no kernel has a node named 'frist'; did you mean"),
        ('"first" (attention): #cpu.vector<>', "there is no attention of node 'first'"),
        ("first: #cpu.vector<>", 's.txt:2:1: expected a line such as "conv": '),
    ],
)
def test_what_is_refused(line, message, capsys):
    command = ["compile", "m.onnx", "--target", V3, *given(f"\n{line}\n")]
    assert execute(command) == 1
    assert re.search(message, capsys.readouterr().err)
    assert not Path("m.stepwell").exists()
