"""Faults of ours and faults around us: nothing is lost, and nothing is corrupted."""

import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, noise
from platforms import IS_WINDOWS, make_link
from stepwell.api import models
from stepwell.builder.registry import USERS_DEFINITIONS
from stepwell.driver import cache
from stepwell.lowering.loops_to_llvm import writer
from stepwell.passes.linalg.fuse import Fuse
from stepwell.targets.schedule_kernels import ScheduleKernels
from stepwell.tools.main import execute

X = {"x": noise(3, 40)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEPWELL_CACHE", str(tmp_path / "cache"))
    for key in list(USERS_DEFINITIONS):  # other tests' ops turn the cache off
        monkeypatch.delitem(USERS_DEFINITIONS, key)
    save("m.onnx")


def save(path, shift=0.0):
    g = Graph()
    onnx.save(g.model(g.Add(g.MatMul(g.input("n", 40, name="x"), g.weight(40, 300)), shift)), path)


def result(**options):
    return next(iter(stepwell.compile("m.onnx", **options).run(X).values()))


def abort_in_llvm(w, op):
    w.do('call i64 @llvm.read_register.i64(metadata !{!"no_such_register"})')
    w.do("ret i64 0")


@pytest.mark.parametrize("stage", ["fuse", "schedule-kernels", "generate-code"])
def test_an_internal_error_leaves_a_file_that_reproduces_it(stage, monkeypatch, capsys):
    if stage == "generate-code":
        monkeypatch.setitem(writer.SHARED_EMITTERS, "loop.return", abort_in_llvm)
    else:
        monkeypatch.setattr(Fuse if stage == "fuse" else ScheduleKernels, "run", lambda *_: [][0])
    with pytest.raises(stepwell.Error, match=f"pass '{stage}' failed") as caught:
        result()
    command = shlex.split(str(caught.value).splitlines()[-1].replace("\\", "/"))
    assert command[:2] == ["stepwell", "opt"]
    assert execute(command[1:]) == 1
    assert f"pass '{stage}' failed" in capsys.readouterr().err
    monkeypatch.undo()
    assert execute(command[1:]) == 0


def test_a_second_compile_needs_no_compiler_until_anything_changes(monkeypatch):
    first = result()
    with monkeypatch.context() as patch:
        patch.setattr(models, "compile_model", None)
        np.testing.assert_equal(result(), first)
        with pytest.raises(TypeError):
            result(dims={"n": 3})
    save("m.onnx", shift=1.0)
    np.testing.assert_allclose(result(), first + 1, atol=1e-6)


def test_a_damaged_model_in_the_cache_is_compiled_again():
    first, [entry] = result(), Path("cache/models").iterdir()
    for damaged in entry.read_bytes()[:-9] + b"123456789", b"":
        entry.write_bytes(damaged)
        np.testing.assert_equal(result(), first)


def test_the_cache_keeps_to_its_limit_and_can_be_cleared(monkeypatch, capsys):
    monkeypatch.setenv("STEPWELL_CACHE_LIMIT", "200k")
    for shift in range(8):
        save("m.onnx", float(shift))
        result()
        assert 0 < sum(size for _, size, _ in cache.entries()) <= 200 * 1024
    assert execute(["cache", "clear"]) == 0
    assert " 0 entries" in capsys.readouterr().out
    monkeypatch.setenv("STEPWELL_CACHE_LIMIT", "lots")
    with pytest.raises(stepwell.Error, match="a size such as 500M"):
        result()


def test_the_default_limit_follows_the_free_space(monkeypatch):
    monkeypatch.delenv("STEPWELL_CACHE_LIMIT", raising=False)
    for free, limit in (8 << 20, 1 << 20), (80 << 30, 10 << 30), (1 << 50, 64 << 30):
        usage = SimpleNamespace(free=free)
        monkeypatch.setattr(cache.shutil, "disk_usage", lambda _, usage=usage: usage)
        assert cache.size_limit() == limit


def python(code):
    return subprocess.Popen([sys.executable, "-c", f"import os, stepwell; {code}"])


@pytest.mark.slow
@pytest.mark.skipif(IS_WINDOWS, reason="it has no limit on a file's size")
def test_processes_share_a_cache_on_a_disk_that_is_full_for_one_of_them():
    """Python ignores SIGXFSZ, so a write past the limit fails as it would on a full disk."""
    run = "assert stepwell.compile('m.onnx').run({'x': [[1.0] * 40]})"
    full = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600)); {run}"
    assert [process.wait() for process in [python(run), python(run), python(full)]] == [0, 0, 0]
    assert not list(Path("cache").rglob("*.partial"))
    assert result().shape == (3, 300)


def test_a_kill_in_the_middle_of_a_save_leaves_the_old_file():
    stepwell.compile("m.onnx").save("m.stepwell")
    before = Path("m.stepwell").read_bytes()
    kill = "os.fsync = lambda _: os.kill(os.getpid(), 9)"
    process = python(
        f"m = stepwell.compile('m.onnx', dims={{'n': 1}}); {kill}; m.save('m.stepwell')"
    )
    assert process.wait() == (9 if IS_WINDOWS else -9)
    assert Path("m.stepwell").read_bytes() == before


def test_a_link_cannot_lead_external_data_out_of_the_folder():
    Path("export").mkdir()
    onnx.save(onnx.load("m.onnx"), "export/m.onnx", save_as_external_data=True, location="data")
    stepwell.compile("export/m.onnx")
    Path("export/data").rename("secret")
    make_link(Path("export/data"), "../secret")
    with pytest.raises(stepwell.Error, match="outside the model's folder"):
        stepwell.compile("export/m.onnx")


def test_the_limits_on_rank_and_nesting():
    g = Graph()
    with pytest.raises(stepwell.Error, match=r"\(Unsqueeze\): a tensor has at most 32 axes"):
        stepwell.compile(g.model(g.Unsqueeze(g.input(2), list(range(40)))))
    proto = onnx.load("m.onnx")
    graph = proto.graph
    for _ in range(40):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    graph.name = "innermost"
    with pytest.raises(stepwell.Error, match="nests subgraphs more than"):
        stepwell.compile(proto.SerializeToString())
