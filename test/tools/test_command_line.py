"""The commands as a user types them."""

import os
import subprocess
import sysconfig
from pathlib import Path

import llvmlite.binding as llvm
import ml_dtypes
import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, noise
from stepwell.tools.main import execute

EXAMPLES = Path(__file__).parents[2] / "examples"
DIGITS, SEVEN = str(EXAMPLES / "digits.onnx"), str(EXAMPLES / "seven.npy")
STEPWELL = Path(sysconfig.get_path("scripts"), "stepwell")


@pytest.fixture(autouse=True)
def in_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{STEPWELL.parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.slow
def test_the_piped_pipeline_equals_the_direct_compile():
    np.savez("case.npz", image=noise(3, 1, 8, 8))
    commands = [
        f'stepwell-import-onnx "{DIGITS}" | stepwell opt -p onnx-to-linalg | '
        "stepwell-opt -p linalg-to-kernels | stepwell opt -p kernels-to-loops > m.mlir",
        "stepwell compile m.mlir -o m.stepwell",
        "stepwell run m.stepwell --inputs case.npz -o out.npz",
        "stepwell translate m.mlir --to llvm > m.ll",
    ]
    for command in commands:
        subprocess.run(command, shell=True, check=True)
    direct = stepwell.compile(DIGITS).run(dict(np.load("case.npz")))
    np.testing.assert_equal(dict(np.load("out.npz")), direct)
    llvm.parse_assembly(Path("m.ll").read_text()).verify()


def test_the_example_reads_its_seven():
    assert execute(["run", DIGITS, "--input", f"image={SEVEN}", "-o", "out.npz"]) == 0
    assert np.load("out.npz")["probabilities"].argmax() == 7


def test_run_says_that_it_makes_up_inputs_and_they_are_seeded(capsys):
    outputs = []
    for seed in "0", "0", "1":
        assert execute(["run", DIGITS, "--dim", "batch=4", "--seed", seed]) == 0
        out, err = capsys.readouterr()
        assert f"using random ones (seed {seed}): image float32[4, 1, 8, 8]" in err
        assert out.startswith("probabilities: float32[4, 10], min ")
        outputs.append(out)
    assert outputs[0] == outputs[1] != outputs[2]


def test_awkward_names_and_narrow_types_go_through_files():
    g = Graph()
    proto = g.model(g.Neg(g.input(3, dtype=ml_dtypes.bfloat16, name="a=b")))
    proto.graph.node[0].output[0] = proto.graph.output[0].name = "file"
    onnx.save(proto, "m.onnx")
    x = noise(3, dtype=ml_dtypes.bfloat16)
    np.save("x=1.npy", x.view("V2"))
    assert execute(["run", "m.onnx", "--input", "a=b=x=1.npy", "-o", "out.npz"]) == 0
    np.testing.assert_array_equal(np.load("out.npz")["file"].view(x.dtype), -x)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["run", "absent.onnx"], "absent.onnx does not exist"),
        (["run", DIGITS, "--input", f"picture={SEVEN}"], "the inputs are: image"),
        (["run", DIGITS, "--input", DIGITS], "is no .npy or .npz file"),
        (["run", DIGITS, "--inputs", SEVEN], "pass it with --input NAME="),
        (["compile", DIGITS, "-o", DIGITS], "is the model itself"),
        (["compile", DIGITS, "-o", "absent/m.stepwell"], "cannot write absent/m.stepwell"),
        (["opt", DIGITS], "is not text"),
    ],
)
def test_a_refusal_is_one_line_and_status_1(arguments, message, capsys):
    assert execute(arguments) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert not list(Path().iterdir())


@pytest.mark.parametrize("arguments", [[], ["run"], ["run", DIGITS, "--shape", "image=1x"]])
def test_wrong_usage_is_status_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        execute(arguments)


@pytest.mark.slow
def test_progress_is_shown_on_a_terminal_only(monkeypatch):
    pty = pytest.importorskip("pty")
    monkeypatch.setenv("STEPWELL_CACHE", "first")
    assert subprocess.run([STEPWELL, "compile", DIGITS], capture_output=True).stderr == b""
    assert Path("digits.stepwell").exists()
    monkeypatch.setenv("STEPWELL_CACHE", "second")
    reader, terminal = pty.openpty()
    process, shown = subprocess.Popen([STEPWELL, "compile", DIGITS], stderr=terminal), b""
    os.close(terminal)
    while b"packing weights" not in shown:
        shown += os.read(reader, 4096)
    assert process.wait() == 0
    os.close(reader)
    assert b"lowering kernels" in shown


@pytest.mark.parametrize(
    "file, given",
    [
        ("lr=0.1.npy", "lr=0.1.npy"),
        ("image=7.npy", "image=7.npy"),
        ("lr=0.1.npy", "image=lr=0.1.npy"),
        ("7.npy", "image=7.npy"),
    ],
)
def test_an_input_file_may_have_an_equals_sign_in_its_name(file, given):
    np.save(file, np.load(SEVEN))
    assert not execute(["run", DIGITS, "--input", given, "-o", "out.npz"])
    assert np.load("out.npz")["probabilities"].argmax() == 7


def test_strings_and_maps_are_read_and_written_without_pickle(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("m.onnxtxt").write_text("""<ir_version: 10, opset_import: ["" : 20, "ai.onnx.ml" : 3]>
        g (string[n] words, map(int64, float) counts) => (twice, maps) {
            twice = StringConcat(words, words)
            row = ai.onnx.ml.DictVectorizer<int64_vocabulary = [5, 2]>(counts)
            maps = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(row) }""")
    Path("counts.json").write_text('\ufeff{"2": 1.5}\r\n', encoding="utf-8")
    Path("words.json").write_text('["é", ""]', encoding="utf-8")
    np.save("words.npy", ["é", ""])
    np.save("objects.npy", np.array(["é", ""], object))
    command = ["run", "m.onnxtxt", "-o", "out.npz", "--input", "counts=counts.json", "--input"]
    for file in "words.json", "words.npy":
        assert execute([*command, f"words={file}"]) == 0
        saved = {name: array.tolist() for name, array in np.load("out.npz").items()}
        assert saved == {"twice": ["éé", ""], "maps/keys": ["a", "b"], "maps/values": [[0, 1.5]]}
    assert "twice: string[2] = ['éé', '']" in capsys.readouterr().out
    assert execute([*command, "words=objects.npy"]) == 1
    assert "save strings with .astype(str)" in capsys.readouterr().err
    assert execute(["run", "m.onnxtxt"]) == 0
