"""A loaded model does not depend on its file, and processes share its weights all the same."""

import gc
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
import pytest
import stepwell
from graphs import Graph, noise
from platforms import IS_LINUX

if IS_LINUX:
    from stepwell.runtime.shared_memory import HUGE_PAGE, read_shared

FEEDS = {"x0": noise(3, 1024)}
needs_sharing = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs memory files")

# Prints which memory holds the weights, and stays until its input ends.
WORKER = """
import sys, stepwell
model = (stepwell.compile if sys.argv[1].endswith("onnx") else stepwell.load)(sys.argv[1])
start = f"{model.artifact.weights.ctypes.data:x}-"
print(*next(line for line in open("/proc/self/maps") if line.startswith(start)).split()[3:6])
sys.stdout.flush()
sys.stdin.read()
"""


def product(columns, seed=0):
    g = Graph()
    return g.model(g.MatMul(g.input(3, 1024), noise(1024, columns, seed=seed)))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STEPWELL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("columns", [16, 640])
def test_the_file_may_be_overwritten_cut_short_and_deleted(columns, tmp_path):
    path, other = tmp_path / "m.stepwell", tmp_path / "other.stepwell"
    first, second = stepwell.compile(product(columns)), stepwell.compile(product(columns, 1))
    first.save(path)
    second.save(other)
    used, unused = stepwell.load(path), stepwell.load(path)
    used.run(FEEDS)
    path.write_bytes(other.read_bytes())
    np.testing.assert_equal(used.run(FEEDS), first.run(FEEDS))
    np.testing.assert_equal(stepwell.load(path).run(FEEDS), second.run(FEEDS))
    os.truncate(path, 0)
    path.unlink()
    for model in used, unused:
        np.testing.assert_equal(model.run(FEEDS), first.run(FEEDS))


def test_so_may_the_files_of_the_cache(cache, tmp_path):
    onnx.save(product(640), path := tmp_path / "m.onnx")
    fresh, recalled = stepwell.compile(path), stepwell.compile(path)
    for file in [path, *filter(Path.is_file, cache.rglob("*"))]:
        os.truncate(file, 0)
    np.testing.assert_equal(recalled.run(FEEDS), fresh.run(FEEDS))


@needs_sharing
def test_workers_share_the_weights_even_when_the_first_has_ended(tmp_path):
    onnx.save(product(640), source := tmp_path / "m.onnx")
    stepwell.compile(source).save(artifact := tmp_path / "m.stepwell")
    with ExitStack() as stack:

        def start(path):
            command, pipe = [sys.executable, "-c", WORKER, path], subprocess.PIPE
            worker = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe))
            return worker, worker.stdout.readline()

        first, memory = start(source)
        assert b"memfd:stepwell" in memory
        assert start(artifact)[1] == memory
        first.communicate()
        assert start(source)[1] == memory


@needs_sharing
def test_a_label_alone_does_not_make_a_copy_the_same(cache, tmp_path):
    copies = []
    for last in b"a", b"b":
        (tmp_path / "data").write_bytes(bytes(HUGE_PAGE) + last)
        with (tmp_path / "data").open("rb") as stream:
            copies.append(read_shared(stream, 1, HUGE_PAGE, "same"))
    assert [copy[-1:].tobytes() for copy in copies] == [b"a", b"b"]


@needs_sharing
def test_nothing_is_left_of_a_copy(cache, tmp_path):
    (tmp_path / "data").write_bytes(bytes(HUGE_PAGE))
    gc.collect()
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    with (tmp_path / "data").open("rb") as stream:
        for label in "once", "twice":
            read_shared(stream, 0, HUGE_PAGE, label)
    assert len(list(Path("/proc/self/fd").iterdir())) == descriptors
    assert "stepwell-twice" not in Path("/proc/self/maps").read_text()
    assert not list(cache.glob("shared/once*"))


def test_a_cache_that_cannot_be_written_is_no_obstacle(tmp_path, monkeypatch):
    model = stepwell.compile(product(640))
    model.save(tmp_path / "m.stepwell")
    monkeypatch.setenv("STEPWELL_CACHE", os.devnull)
    np.testing.assert_equal(stepwell.load(tmp_path / "m.stepwell").run(FEEDS), model.run(FEEDS))
