"""`stepwell tune`. The times are made up from the schedules, so no test looks at a clock."""

from pathlib import Path

import onnx
import pytest
import stepwell
from graphs import Graph, assert_close, reference
from stepwell.instruments import tune
from stepwell.instruments.profile import Profile, Row
from stepwell.targets.cpu.schedules.register_tile import RegisterTile
from stepwell.tools.main import execute

COMMAND = ["tune", "m.onnx", "--target=cpu:x86-64-v2", "--seconds=1e6", "-o", "s.txt"]


@pytest.fixture(autouse=True)
def graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    g = Graph()
    onnx.save(g.model(g.node("MatMul", g.input(9, 8), g.weight(8, 32), name='a "b"')), "m.onnx")
    return g


@pytest.fixture
def texts(monkeypatch):
    """A model takes 1 s, and half as long for each of `width = 12` and `block = 4`."""
    texts = {}
    compile_lines = tune._Tuner._compile

    def compile_and_note(self, lines):
        model = compile_lines(self, lines)
        texts[model] = self._text(lines)
        return model

    def made_up(model, inputs, seconds):
        halvings = ("width = 12" in texts[model]) + ("block = 4," in texts[model])
        return Profile(1, [Row("contraction", ['a "b"'], "", seconds=0.5**halvings)])

    monkeypatch.setattr(tune._Tuner, "_compile", compile_and_note)
    monkeypatch.setattr(tune, "profile", made_up)
    monkeypatch.setattr(RegisterTile, "choices", lambda *_: {"block": (1, 4), "unroll": (3,)})
    return texts


@pytest.mark.slow
def test_the_winners_of_both_stages_make_a_schedule_file(graph, texts, capsys):
    assert execute(COMMAND) == 0
    [line] = Path("s.txt").read_text().splitlines()
    assert "width = 12" in line and "block = 4," in line
    assert "from 1000 ms to 250 ms" in capsys.readouterr().out
    assert not any("unroll = 3" in text for text in texts.values())  # which is illegal
    feeds = graph.feeds()
    tuned = stepwell.compile("m.onnx", "cpu:x86-64-v2", schedules="s.txt")
    assert_close(tuned.run(feeds).values(), reference(onnx.load("m.onnx"), feeds))


@pytest.mark.slow
def test_a_schedule_whose_outputs_differ_never_wins(texts, monkeypatch, capsys):
    monkeypatch.setattr(tune, "relative_error", lambda *_: 1)
    assert execute(COMMAND) == 0
    assert Path("s.txt").read_text() == ""
    assert "trials were dropped" in capsys.readouterr().out


def test_without_time_the_given_schedules_stay(capsys):
    given = '"a \\"b\\"": #cpu.register_tile<rows = 2>\n'
    Path("given.txt").write_text(given)
    assert execute(["tune", "m.onnx", "--seconds=1e-9", "--schedules=given.txt", "-os.txt"]) == 0
    assert Path("s.txt").read_text() == given
    assert "after 0 trials, no kernel gains" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["m.onnx", "-o", "m.onnx"], "is the model itself"),
        (["m.onnx", "-o", "missing/s.txt"], "cannot write missing/s.txt"),
        (["m.mlir", "-o", "s.txt"], "tuning needs the .onnx file"),
    ],
)
def test_wrong_requests(arguments, words, capsys):
    Path("m.mlir").write_text("")
    assert execute(["tune", *arguments]) == 1
    assert words in capsys.readouterr().err
