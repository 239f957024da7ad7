"""A child that is forked while another thread is inside Stepwell can use all of it."""

import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import stepwell
from graphs import Graph
from llvmlite.binding import ffi
from platforms import needs_fork
from stepwell import forks
from stepwell.driver import compiler, llvm
from stepwell.runtime import executable

pytestmark = needs_fork

X = np.float32([[1, -2]])


def negation(*shape):
    g = Graph()
    proto = g.model(g.Neg(g.input(*shape)))
    if not shape:  # without a rank, it is compiled at its first call
        proto.graph.input[0].type.tensor_type.ClearField("shape")
    return proto


def check(model):
    assert [y.tolist() for y in model.run({"x0": X}).values()] == [[[-1, 2]]]


def assert_works_in_a_child(work):
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@contextmanager
def held_up(work, owner, name):
    """Another thread does `work`, and stands still in its first call of `owner.name`."""
    arrived, go_on, done = threading.Event(), threading.Event(), []
    members = vars(owner)
    original = members[name]

    def wait(*arguments, **options):
        members[name] = original
        arrived.set()
        go_on.wait(60)
        return original(*arguments, **options)

    members[name] = wait
    thread = threading.Thread(target=lambda: done.append(work()))
    thread.start()
    try:
        assert arrived.wait(60)
        yield
    finally:
        go_on.set()
        thread.join()
    assert done


def test_during_a_first_run():
    model = stepwell.compile(negation(1, 2))
    with held_up(lambda: check(model), executable, "link"):
        assert_works_in_a_child(lambda: check(model))


def test_during_the_compile_of_a_variant(tmp_path, monkeypatch):
    monkeypatch.setenv("STEPWELL_CACHE", str(tmp_path))  # another test may have cached the variant
    model = stepwell.compile(negation())

    def work():
        assert gc.isenabled()
        check(model)

    with held_up(lambda: check(model), compiler, "assemble"):
        assert_works_in_a_child(work)


def test_during_a_call_of_llvm():
    model, arrived, forking = stepwell.compile(negation(1, 2)), threading.Event(), threading.Event()

    def call_llvm():
        with ffi.lib._lock:
            arrived.set()
            forking.wait(0.05)

    thread = threading.Thread(target=call_llvm)
    thread.start()
    arrived.wait()
    assert_works_in_a_child(lambda: check(model))
    forking.set()
    thread.join()


def test_a_child_holds_no_pipe_of_its_parents_workers():
    stepwell.compile(negation(1, 2))
    pipes = [worker._process.stdin.fileno() for worker in llvm._idle]
    assert pipes

    def work():
        for pipe in pipes:
            with pytest.raises(OSError):
                os.fstat(pipe)

    assert_works_in_a_child(work)


FORKING_ALL_THE_TIME = """
import os, signal, sys, threading
import stepwell

def work():
    model = {start}
    assert model.run({{"x0": [[1, -2]]}})["Neg_0_out0"].tolist() == [[-1, 2]]

thread, children = threading.Thread(target=work), []
thread.start()
while thread.is_alive() and len(children) < {most}:
    if not (child := os.fork()):
        signal.alarm(100)
        work()
        sys.exit()
    children.append(child)
    thread.join(0.02)
thread.join()
sys.exit(not children or any([os.waitpid(child, 0)[1] for child in children]))
"""


@pytest.mark.parametrize(
    "start, most",
    [
        ("stepwell.load('model.stepwell')", 4),
        pytest.param("stepwell.compile('model.onnx')", 4, marks=pytest.mark.slow),
    ],
)
def test_during_the_imports_of_a_fresh_process(tmp_path, start, most):
    (tmp_path / "model.onnx").write_bytes(negation(1, 2).SerializeToString())
    stepwell.compile(negation(1, 2)).save(tmp_path / "model.stepwell")
    script = FORKING_ALL_THE_TIME.format(start=start, most=most)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_signal_handler_that_raises_leaves_no_lock_held():
    class AlarmError(Exception):
        pass

    def ring(*_):
        raise AlarmError

    lock, previous = forks.new_lock(), signal.signal(signal.SIGALRM, ring)
    try:
        for _ in range(300):
            with pytest.raises(AlarmError):
                signal.setitimer(signal.ITIMER_REAL, 1e-4)
                while True:
                    with lock:
                        pass
    finally:
        signal.signal(signal.SIGALRM, previous)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(lambda: lock.acquire(blocking=False)).result()
