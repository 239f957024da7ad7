"""Gives the tests a GPU: a real one if the machine has it, and else the simulator."""

import functools
import importlib.util
import os
import subprocess
import sys

import pytest
from ptxsim import build, run

_PROBE = "from stepwell.runtime.cuda.driver import device; device(0)"


@functools.cache
def _start():
    """Returns why there is no GPU, or None. The probe must not load a driver into this process."""
    if not importlib.util.find_spec("cuda"):
        return "cuda-python is not installed"
    if "PTXSIM_SM" in os.environ:
        return None
    if subprocess.run([sys.executable, "-c", _PROBE], capture_output=True).returncode == 0:
        return None
    if sys.platform != "linux":
        return "there is no GPU, and the simulator needs Linux"
    try:
        run.activate()
    except build.BuildError as error:
        return f"there is no GPU, and the simulator cannot be built: {error}"
    return None


def require_gpu():
    if reason := _start():
        pytest.skip(reason)


def is_simulated():
    return "PTXSIM_SM" in os.environ


def require_ptxas():
    try:
        build.toolkit()
    except build.BuildError as error:
        pytest.skip(str(error))


def in_both_orders(function):
    """The results of a call with the simulator's threads in order, and with the last first."""
    results = [function()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PTXSIM_REVERSE", "1")
        results.append(function())
    return results
