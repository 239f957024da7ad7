"""Strings, sequences and maps in a C library."""

import onnx
import pytest
from exports import INPUTS, Program, tool
from platforms import IS_X86
from stepwell.tools.main import execute

# Valgrind lacks AVX-512.
OLDEST = "cpu:x86-64-v2" if IS_X86 else "cpu"
HEAD = '<ir_version: 10, opset_import: ["" : 20, "ai.onnx.ml" : 3]>'
MODEL = r"""g (string[n] words, seq(float[?]) items) => (longer, more, maps) {
    mark = Constant<value_string = "!">()
    longer = StringConcat(words, mark)
    last = Constant<value_int = -1>()
    pair = SequenceAt(items, last)
    negated = Neg(pair)
    more = SequenceInsert(items, negated)
    maps = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b??/ */"]>(pair)
}"""


class Compounds(Program):
    source = INPUTS / "compounds.c"


@pytest.mark.slow
def test_they_go_in_and_come_out_and_leak_nothing(tmp_path):
    program = Compounds(onnx.parser.parse_model(HEAD + MODEL), tmp_path, OLDEST)
    done = program.start(under=[tool("valgrind"), "-q", "--error-exitcode=9", "--leak-check=full"])
    assert done.returncode == 0, done.stderr.decode()
    *lines, fault = done.stdout.decode().splitlines()
    assert lines == ["café!", "!", "dog!", "1 from 1", "2 from 2", "2 from -2", "b??/ */ 3"]
    assert "the ends of strings must rise, and lie within their text" in fault
    assert "input 0, 1  words: string[n]" in (tmp_path / "model.h").read_text()


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        ("g (string[n] x) => (y) { [r] y = RegexFullMatch(x) }", "node 'r' calls a library"),
        ("g (optional(float[1]) x) => (y) { y = OptionalHasElement(x) }", "no optionals"),
    ],
)
def test_what_is_refused(graph, words, tmp_path, capsys):
    (tmp_path / "m.onnxtxt").write_text(HEAD + graph)
    assert execute(["export", str(tmp_path / "m.onnxtxt"), "-o", str(tmp_path / "out")]) == 1
    assert words in capsys.readouterr().err
