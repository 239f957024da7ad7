"""The default thread count follows the cores that the process may use, and its quota."""

import ctypes

import psutil
import pytest
from platforms import only_on_linux
from quotas import CASES, fill
from stepwell.processors import host_cpu
from stepwell.runtime.layout import MAX_THREADS
from stepwell.runtime.linker import link, runtime_object
from stepwell.runtime.model import thread_count


@only_on_linux("control groups are Linux's")
@pytest.mark.parametrize("case", CASES)
def test_the_quota_is_found(case, tmp_path):
    library = link([runtime_object(host_cpu().triple)], ["stepwell_cpu_quota"])
    cpu_quota = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(library["stepwell_cpu_quota"])
    files, cores = CASES[case]
    assert cpu_quota(bytes(fill(tmp_path, files))) == (cores or MAX_THREADS)


@pytest.mark.skipif(not hasattr(psutil.Process, "cpu_affinity"), reason="macOS has no affinity")
def test_the_affinity_limits_only_the_default():
    process = psutil.Process()
    cores = process.cpu_affinity()
    process.cpu_affinity(cores[:1])
    try:
        assert (thread_count(None), thread_count(3)) == (1, 3)
    finally:
        process.cpu_affinity(cores)
