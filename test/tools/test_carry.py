"""`--carry` in the commands that take it."""

import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
import states
import stepwell
from graphs import Graph, assert_close, reference, slow_but_for
from states import MODELS
from stepwell.tools.main import execute

pytestmark = pytest.mark.usefixtures("plugins")
FAULTS = Path(__file__).parents[1] / "instruments" / "Inputs" / "faults.py"


def save(case):
    """Writes m.onnx and the inputs of a later run. Returns the options, and that run's outputs."""
    onnx.save(case.proto, "m.onnx")
    plain = states.PlainRuns(case, lambda feeds: reference(case.proto, feeds))
    plain.step(case.step(0))
    feeds = case.step(1) | plain.state
    np.savez("case.npz", **feeds)
    options = " ".join(f"--carry {output}={input}" for output, input in case.carry.items())
    return options, reference(case.proto, feeds)


def run(command):
    return execute(shlex.split(command))


def save_ports(outputs, inputs):
    g = Graph()
    for output, input in zip(outputs, inputs, strict=True):
        g.Neg(g.input(2, name=input))
        g.nodes[-1].output[0] = output
    onnx.save(g.model(*outputs), "m.onnx")


@pytest.mark.parametrize(
    "commands",
    slow_but_for(
        [
            "compile m.onnx {carry}",
            "compile m.onnx {carry} --general",
            "import-onnx m.onnx {carry} -o m.mlir; compile m.mlir",
            "import-onnx m.onnx -o m.mlir; compile m.mlir {carry}",
            "compile m.onnx {carry} --emit kernels -o m.mlir; compile m.mlir",
        ],
        "import-onnx m.onnx {carry} -o m.mlir; compile m.mlir",
    ),
)
def test_an_artifact_carries_in_place(commands):
    case = states.concat()
    carry, wanted = save(case)
    for command in f"{commands.format(carry=carry)} -o m.stepwell".split(";"):
        assert run(command) == 0
    model = stepwell.load("m.stepwell")
    assert model.carry == case.carry
    assert [state.axis for state in model.artifact.program.carried] == [case.axis]
    assert run("run m.stepwell --inputs case.npz -o out.npz --trace") == 0
    assert_close(np.load("out.npz").values(), wanted)


@pytest.mark.parametrize("name", slow_but_for(MODELS, "concat"))
def test_a_state_stays_between_guard_pages(name):
    carry, wanted = save(MODELS[name]())
    assert run(f"run m.onnx {carry} --inputs case.npz -o out.npz --guard") == 0
    assert_close(np.load("out.npz").values(), wanted)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("run m.onnx --fallback --deny lookup", "float32[2, 2, 24, 8], min"),
        ("bench m.onnx --rounds 1 --seconds 0.01 --against onnxruntime", "\nonnxruntime "),
        ("profile m.onnx --seconds 0.01", "TensorScatter_0"),
        ("verify m.onnx", "the results agree"),
    ],
)
def test_the_instruments_take_a_state_that_is_updated_in_place(command, words, capsys):
    carry, _ = save(states.scatter())
    assert run(f"{command} {carry} --inputs case.npz") == 0
    assert words in capsys.readouterr().out


@pytest.mark.slow
def test_verify_cuts_a_wrong_node_out_of_a_model_with_state(monkeypatch, capsys):
    carry, _ = save(states.concat())
    monkeypatch.setenv("FAULT", "node")
    monkeypatch.setenv("FAULT_NODE", "Add_4")
    assert run(f"verify m.onnx {carry} --inputs case.npz --plugin '{FAULTS}'") == 1
    assert "first to diverge: node 'Add_4'" in capsys.readouterr().out
    assert [node.name for node in onnx.load("m.reduced.onnx").graph.node] == ["Add_4"]


@pytest.mark.slow
def test_verify_keeps_the_state_of_a_wrong_node(monkeypatch, capsys):
    g = Graph()
    following = g.Add(g.input(3, name="sum"), g.Exp(g.input(3)), name="add")
    onnx.save(g.model(following), "m.onnx")
    monkeypatch.setenv("FAULT", "node")
    monkeypatch.setenv("FAULT_NODE", "add")
    assert run(f"verify m.onnx --carry {following}=sum --plugin '{FAULTS}'") == 1
    again = capsys.readouterr().out.rpartition("shows it: stepwell ")[2]
    assert f"--carry {following}=sum" in again
    assert run(f"{again} -o again.onnx") == 1
    assert "first to diverge: node 'add'" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("history", "node 'Slice_1': not updated in place: its next value is cut"),
        ("old_value", "the whole state is copied: its old value is read afterwards"),
    ],
)
def test_remarks_say_why_a_state_is_copied(name, words, capsys):
    carry, _ = save(MODELS[name]())
    assert run(f"compile m.onnx {carry} --remarks -o m.stepwell") == 0
    assert words in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("patterns", "carry"),
    [
        (["new.*.k=old.*.k"], {"new.0.k": "old.0.k", "new.10.k": "old.10.k"}),
        (["new.1*=old.1*", "new.10.k=old.10.k"], {"new.10.k": "old.10.k"}),
        (["a=b=c=d", "x*=y"], {"a=b": "c=d", "x*": "y"}),
    ],
)
def test_patterns_and_odd_names(patterns, carry):
    outputs = ["new.0.k", "new.10.k", "newx0.k", "a=b", "x*"]
    save_ports(outputs, ["old.0.k", "old.10.k", "oldx0.k", "c=d", "y"])
    options = [f"--carry={pattern}" for pattern in patterns]
    assert execute(["compile", "m.onnx", "-o", "m.stepwell", *options]) == 0
    assert stepwell.load("m.stepwell").carry == carry


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--carry new1=odl1", "the model has no input 'odl1'"),
        ("--carry old1=new1", "swap 'old1' and 'new1'"),
        ("--carry new*=old1", "--carry new*=old1 must have one * on each side"),
        ("--carry next*=old*", "--carry next*=old* matches no output; the outputs are new1, new2"),
        ("--carry new*=past*", "the model has no input 'past1'"),
        ("--carry new*=old* --carry new1=old2", "output 'new1' is named 2 times"),
    ],
)
@pytest.mark.parametrize("command", ["compile", "import-onnx", "export"])
def test_a_bad_pair_writes_nothing(command, options, words, capsys):
    save_ports(["new1", "new2"], ["old1", "old2"])
    assert run(f"{command} m.onnx -o out {options}") == 1
    assert words in capsys.readouterr().err
    assert not Path("out").exists()


def test_it_needs_two_names_and_a_model_that_is_not_settled(capsys):
    save_ports(["new"], ["old"])
    with pytest.raises(SystemExit, match="2"):
        run("compile m.onnx --carry new")
    assert "expected the form present=past, not 'new'" in capsys.readouterr().err
    assert run("compile m.onnx --emit linalg -o m.mlir") == 0
    assert run("compile m.mlir --carry new=old -o m.stepwell") == 1
    assert "what this IR carries is settled" in capsys.readouterr().err
    assert run("compile m.mlir -o m.stepwell") == 0
    assert run("run m.stepwell --carry new=old") == 1
    assert "--carry needs the .onnx file" in capsys.readouterr().err
