"""A target from outside: the example, as a file and as an installed package."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import stepwell
from graphs import assert_close, noise, reference
from networks import encoder
from stepwell.tools.main import execute

EXAMPLES = Path(__file__).parents[2] / "examples"
PLUGIN = EXAMPLES / "accelerator.py"
DIGITS = EXAMPLES / "digits.onnx"

pytestmark = pytest.mark.usefixtures("plugins")


def test_it_runs_digits_with_both_products_on_the_unit(capsys):
    stepwell.load_plugin(PLUGIN)
    assert execute(["compile", str(DIGITS), "--target", "acme", "--emit", "schedules"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition(" (")[0] for line in lines if "#acme.matrix" in line] == [
        '"conv", "relu"',
        '"flatten", "fc"',
    ]
    assert any("#cpu.vector" in line for line in lines)
    model = stepwell.compile(DIGITS, "acme")
    for batch in 0, 1, 9, 35:
        feeds = {"image": noise(batch, 1, 8, 8)}
        if batch:
            assert_close(model.run(feeds).values(), reference(onnx.load(DIGITS), feeds))
        else:
            assert model.run(feeds)["probabilities"].shape == (0, 10)


def test_it_runs_an_encoder_with_a_schedule_file():
    stepwell.load_plugin(PLUGIN)
    g, y = encoder(1)
    first_product = next(node.name for node in g.nodes if node.op_type == "MatMul")
    Path("s.txt").write_text(f'"{first_product}": #acme.matrix<tiles = 1>')
    feeds = g.feeds(batch=2, length=11)
    model = stepwell.compile(g.model(y), "acme", schedules="s.txt")
    assert_close(model.run(feeds).values(), reference(g.model(y), feeds))


def test_it_is_short_and_imports_only_the_documented_names():
    lines = PLUGIN.read_text().splitlines()
    assert len(lines) < 250
    assert [line for line in lines if "import" in line and "stepwell" in line] == [
        "from stepwell.extend import ("
    ]
    page = (EXAMPLES.parent / "docs" / "extending.md").read_text()
    from stepwell import extend

    assert [name for name in extend.__all__ if f"`{name}" not in page] == []


@pytest.mark.slow
def test_an_installed_package_adds_a_target_and_a_universe(monkeypatch):
    Path("acme_plugin.py").write_text(PLUGIN.read_text())
    Path("acme_universe.py").write_text(
        "from xdsl.universe import Universe\n"
        "from xdsl.dialects.test import Test\n"
        "from xdsl.transforms.dead_code_elimination import DeadCodeElimination\n"
        "class Tidy(DeadCodeElimination):\n    name = 'tidy'\n"
        "UNIVERSE = Universe(\n"
        "    all_dialects={'test': lambda: Test}, all_passes={'tidy': lambda: Tidy})"
    )
    metadata = Path("acme-1.0.dist-info")
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[stepwell.targets]\nacme = acme_plugin:Acme\n"
        "[xdsl.universe]\nacme = acme_universe:UNIVERSE\n"
    )

    def stepwell_command(*arguments, text=None):
        command = [sys.executable, "-m", "stepwell", *map(str, arguments)]  # which sees this folder
        return subprocess.run(
            command, input=text, capture_output=True, text=True, check=True
        ).stdout

    Path("d.mlir").write_text(stepwell_command("compile", DIGITS, "--target=acme", "--emit=loops"))
    assert "acme.multiply" in Path("d.mlir").read_text()
    stepwell_command("compile", "d.mlir")
    feeds = {"image": np.load(EXAMPLES / "seven.npy")}
    assert stepwell.load("d.stepwell").run(feeds)["probabilities"].argmax() == 7
    text = '%a = "test.pureop"() : () -> i32\n"test.op"() : () -> ()'
    tidied = stepwell_command("opt", "-p", "tidy", text=text)
    assert ("test.op" in tidied, "test.pureop" in tidied) == (True, False)
