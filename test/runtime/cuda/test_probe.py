"""Asking which devices there are leaves CUDA to the workers that are forked afterwards."""

import subprocess
import sys

SCRIPT = """
import os, stepwell
from stepwell.runtime.cuda.driver import api, device
print(stepwell.get_available_providers()[0], stepwell.get_device())
print(*map(stepwell.backend.supports_device, ["CUDA", "CUDA:99"]))
print(api().cuDeviceGetCount()[0].name, flush=True)
if not os.fork():
    with device(0).current():
        print("the child has the GPU", flush=True)
    os._exit(0)
os.wait()
"""


def test_listing_the_providers_does_not_initialise_cuda():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).splitlines() == [
        "CUDAExecutionProvider GPU",
        "True False",
        "CUDA_ERROR_NOT_INITIALIZED",
        "the child has the GPU",
    ]
