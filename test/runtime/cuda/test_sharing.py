"""Living with other libraries on the GPU: their streams, their captures, and DLPack's deleter."""

import ctypes
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import stepwell
from graphs import Graph, noise
from stepwell.runtime import dlpack
from stepwell.runtime.cuda import commands, graphs
from stepwell.runtime.cuda.driver import api, call, device
from stepwell.runtime.cuda.memory import Allocation

USED = b"used_dltensor"


def negation():
    g = Graph()
    return stepwell.compile(g.model(g.Neg(g.input("n", name="x"))), "cuda")


def run(model, x, **options):
    [y] = model.run({"x": x}, **options).values()
    return y


def consume(capsule):
    """Take a capsule as a library does. Returns the address of the data, and how to let go."""
    python = ctypes.pythonapi
    types = ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    address = ctypes.PYFUNCTYPE(*types)(("PyCapsule_GetPointer", python))(capsule, b"dltensor")
    ctypes.PYFUNCTYPE(*types)(("PyCapsule_SetName", python))(capsule, USED)
    tensor = dlpack.Tensor.from_address(address)
    deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(tensor.deleter)  # called without the GIL
    return tensor.data, lambda: deleter(address)


@pytest.mark.parametrize("next_size", [64, 63], ids=["replayed", "from the pool"])
@pytest.mark.parametrize("consumer", ["named", "destroyed", "unnamed", "default", "interface"])
def test_a_consumer_may_let_go_before_its_stream_has_read(consumer, next_size):
    model, x = negation(), noise(64)
    y = run(model, x, keep_on_device=True)
    with device(0).current():
        stream = api().CUstream(dlpack.DEFAULT_STREAM)
        if consumer != "default":
            stream = call("cuStreamCreate", api().CUstream_flags.CU_STREAM_NON_BLOCKING)
        if consumer == "interface":
            address, let_go = y.__cuda_array_interface__["data"][0], lambda: None
        else:
            named = -1 if consumer == "unnamed" else int(stream)
            address, let_go = consume(y.__dlpack__(stream=named))
        copy = Allocation(device(0), x.nbytes)
        call("cuMemcpyDtoDAsync", copy.address, address, x.nbytes, stream)
        if consumer == "destroyed":
            call("cuStreamDestroy", stream)
        del y
        let_go()
        for seed in range(1, 12):
            run(model, noise(next_size - (seed - 1) * (next_size != 64), seed=seed))
        call("cuCtxSynchronize")
        seen = np.empty_like(x)
        call("cuMemcpyDtoH", seen.ctypes.data, copy.address, x.nbytes)
    np.testing.assert_array_equal(seen, -x)


@pytest.mark.parametrize("is_consumed", [False, True])
def test_an_array_lives_until_its_consumer_lets_go(is_consumed):
    y = run(negation(), noise(4), keep_on_device=True)
    alive, capsules = weakref.ref(y), [y.__dlpack__()]
    let_go = consume(capsules.pop())[1] if is_consumed else capsules.clear
    del y
    gc.collect()
    assert alive()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(let_go).result()
    assert not alive()


def test_the_deleter_keeps_a_pending_exception():
    model = negation()
    with pytest.raises(ZeroDivisionError):
        print(run(model, noise(4), keep_on_device=True).__dlpack__(), 1 / 0)


LETS_GO_AT_EXIT = """
import ctypes, numpy as np
from stepwell.runtime import dlpack
kept, taken = (dlpack.lend(object(), 0, np.dtype("f4"), (0,), 0) for _ in range(2))
python = ctypes.pythonapi
python.PyCapsule_GetPointer.restype = ctypes.c_void_p
address = python.PyCapsule_GetPointer(ctypes.py_object(taken), b"dltensor")
python.PyCapsule_SetName(ctypes.py_object(taken), None)
deleter = dlpack.Tensor.from_address(address).deleter
ctypes.CDLL(None).__cxa_atexit(ctypes.c_void_p(deleter), ctypes.c_void_p(address), None)
"""


def test_a_consumer_may_let_go_after_python_has_ended():
    done = subprocess.run([sys.executable, "-c", LETS_GO_AT_EXIT], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_another_thread_may_wait_for_the_device_while_a_graph_is_built(monkeypatch):
    model, waits = negation(), []

    def wait():
        with device(0).current():
            call("cuCtxSynchronize")

    def call_and_wait(name, *arguments):
        result = call(name, *arguments)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(wait).result()
        waits.append(name)
        return result

    for module in commands, graphs:
        monkeypatch.setattr(module, "call", call_and_wait)
    for seed in range(3):
        np.testing.assert_array_equal(run(model, noise(9, seed=seed)), -noise(9, seed=seed))
    assert waits.count("cuGraphAddKernelNode") == 1


@pytest.mark.parametrize("flags", [0, 1], ids=["blocking", "non-blocking"])
def test_another_thread_may_capture_while_a_model_loads_and_runs(flags):
    def work():
        model, x = negation(), noise(9)
        for _ in range(2):
            y = run(model, run(model, x, keep_on_device=True), keep_on_device=True)
            np.testing.assert_array_equal(y.numpy(), x)

    with device(0).current(), ThreadPoolExecutor(1) as pool:
        stream = call("cuStreamCreate", flags)
        strictest = api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL
        call("cuStreamBeginCapture", stream, strictest)
        try:
            pool.submit(work).result()
        finally:
            call("cuGraphDestroy", call("cuStreamEndCapture", stream))
            call("cuStreamDestroy", stream)
