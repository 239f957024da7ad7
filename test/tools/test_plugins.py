"""`--plugin`, and what is said when a user's code fails."""

from pathlib import Path

import pytest
from stepwell.builder.registry import DEFINITIONS
from stepwell.tools.main import execute

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = str(EXAMPLES / "swish.onnxtxt")
OP = 'import stepwell\n@stepwell.op("com.acme", "NormalizedSwish")\ndef f(b, x, gain, *, beta):\n'
PASS = "from xdsl.passes import ModulePass\nclass P(ModulePass):\n"


pytestmark = pytest.mark.usefixtures("plugins")


def test_the_artifact_needs_no_plugin():
    plugins = [f"--plugin={EXAMPLES / name}.py" for name in ("swish", *["drop_softmax"] * 2)]
    assert execute(["compile", MODEL, *plugins]) == 0
    del DEFINITIONS["com.acme", "NormalizedSwish"]
    assert execute(["run", "swish.stepwell"]) == 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "cannot read the plugin p.py: No such file"),
        ("\ndef f(:\n", "cannot load the plugin p.py:2: SyntaxError"),
        ("\n\nimport nothing_here\n", "p.py:3: ModuleNotFoundError"),
        ("raise SystemExit(0)\n", "p.py:1: SystemExit"),
        (OP + "    return b.swish(x)\n", "NormalizedSwish): its definition failed at p.py:4: Attr"),
        (OP + "    return b.map(x.shape, x.dtype,\n lambda i, j: {}[0])\n", "p.py:5: KeyError"),
        (PASS + "    name = 'fuse'\n", "p.py: there is already a pass or pipeline named 'fuse'"),
    ],
)
def test_failures_name_their_place(source, message, capsys):
    if source:
        Path("p.py").write_text(source)
    assert execute(["compile", MODEL, "--plugin", "p.py"]) == 1
    error = capsys.readouterr().err
    assert message in error
    assert all(line.startswith("  inputs: ") for line in error.splitlines()[1:])


def test_a_pass_that_fails(capsys):
    Path("p.py").write_text(PASS + "    name = 'p'\n    def apply(self, ctx, op):\n        1 / 0\n")
    Path("empty.mlir").write_text("builtin.module {}")
    assert execute(["opt", "empty.mlir", "--plugin", "p.py", "-p", "p"]) == 1
    assert "pass 'p' failed at p.py:5: ZeroDivisionError" in capsys.readouterr().err
