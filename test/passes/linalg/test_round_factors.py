"""`precision="bfloat16"`: products round their factors, and nothing else changes."""

import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
import stepwell
from devices import require_gpu
from exports import Program, tool
from graphs import Graph, assert_close, compile_with_tiling, lowered, noise, reference, slow_but_for
from platforms import IS_X86
from stepwell.dialects.text import print_ir
from stepwell.instruments.comparison import relative_error
from stepwell.tools.main import execute

WEIGHTS = noise(37, 50, seed=1)


def rounded(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float64)


def product(w=WEIGHTS):
    g = Graph()
    x = g.input("n", len(w))
    return g.model(g.MatMul(x, w), g.Neg(x))


def assert_rounds_only_the_factors(run):
    for rows in 1, 21:
        x = noise(rows, len(WEIGHTS))
        y, negated = run(x)
        np.testing.assert_allclose(y, rounded(x) @ rounded(WEIGHTS), atol=3e-6)
        np.testing.assert_array_equal(negated, -x)


@pytest.mark.parametrize("target", slow_but_for(["cpu:znver5", "cpu:neoverse-v2"], "cpu:znver5"))
def test_factors_are_rounded_and_sums_are_not(target):
    model = compile_with_tiling(product(), f"{target}+bf16")
    assert_rounds_only_the_factors(lambda x: model.run({"x0": x}).values())


@pytest.mark.slow
def test_tensor_cores_take_the_factors():
    require_gpu()
    w = noise(64, 64, seed=1)
    model = stepwell.compile(product(w), "cuda:sm_80", precision="bfloat16")
    assert b"bf16.bf16" in model.artifact.program.ptx
    x = noise(70, 64)
    y, _ = model.run({"x0": x}).values()
    np.testing.assert_allclose(y, rounded(x) @ rounded(w), atol=1e-5)


@pytest.mark.slow
@pytest.mark.skipif(not IS_X86, reason="only an emulator surely has bfdot")
def test_arm_has_bfdot_and_asks_for_it(tmp_path):
    program = Program(product(), tmp_path, "cpu:neoverse-v2", ["--precision", "bfloat16"])
    assert_rounds_only_the_factors(lambda x: program.call([[x]])[0])
    objdump = [tool("aarch64-linux-gnu-objdump"), "-d", tmp_path / "model.o"]
    assert subprocess.check_output(objdump).count(b"bfdot\tv") >= 16
    program.runner += ["-cpu", "neoverse-n1"]
    assert b"this processor lacks bf16" in program.start().stderr


@pytest.mark.slow
def test_a_residual_network_stays_close():
    g = Graph()
    x = g.Relu(g.conv(g.input(1, 3, "h", "w"), 3, 24, strides=[2, 2]))
    y = g.conv(g.Relu(g.conv(g.conv(x, 24, 32, 1), 32, 32, group=32)), 32, 24)
    proto, feeds = g.model(g.Add(x, y)), g.feeds(h=13, w=18)
    [got] = compile_with_tiling(proto, "cpu:znver5+bf16").run(feeds).values()
    assert 1e-4 < relative_error(got, reference(proto, feeds)[0]) < 1e-2


def test_without_the_instruction_only_weights_that_stream_are_rounded():
    proto = product(noise(256, 64))
    assert "bf16>" in print_ir(lowered(proto, "onnx-to-linalg", "cpu:znver3+bf16"))
    assert "bf16>" not in print_ir(lowered(product(), "onnx-to-linalg", "cpu:znver3+bf16"))


def test_it_is_never_the_default_nor_taken_from_the_cache(tmp_path):
    path, feeds = tmp_path / "m.onnx", {"x0": noise(2, 256)}
    onnx.save(product(noise(256, 64)), path)
    wanted = reference(onnx.load(path), feeds)
    low, _ = stepwell.compile(path, precision="bfloat16").run(feeds).values()
    assert 1e-4 < relative_error(low, wanted[0]) < 1e-2
    assert_close(stepwell.compile(path).run(feeds).values(), wanted, 1e-5)


def test_wrong_requests(tmp_path, capsys):
    with pytest.raises(stepwell.Error, match="'float32' or 'bfloat16', not 'half'"):
        stepwell.compile(product(), precision="half")
    text = tmp_path / "m.mlir"
    text.write_text(print_ir(lowered(product(), "onnx-to-linalg")))
    assert execute(["compile", str(text), "--precision", "bfloat16", "--emit", "loops"]) == 1
    assert "precision of this IR is settled" in capsys.readouterr().err
