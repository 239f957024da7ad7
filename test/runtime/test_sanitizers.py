"""The thread pool and the memory of a call, under ThreadSanitizer and AddressSanitizer."""

import subprocess
from pathlib import Path

import pytest
from exports import tool
from stepwell.systems import LINUX

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
REPORTS = {"thread": "data race", "address,undefined": "heap-buffer-overflow"}


@pytest.fixture(scope="module", params=REPORTS)
def program(request, tmp_path_factory):
    compiler = tool("cc")
    from stepwell.runtime.c import build  # only a checkout has it

    path = tmp_path_factory.mktemp("sanitized") / "pool"
    sources = [*build.runtime_sources(LINUX), Path(__file__).parent / "Inputs/pool.c"]
    options = [*build.C_OPTIONS, f"-fsanitize={request.param}", "-fno-sanitize-recover=all"]
    command = [compiler, *options, "-O1", "-g", *sources, "-pthread", "-o", path]
    subprocess.run(command, cwd=ROOT, check=True)

    def run(test):
        # Older sanitisers fail at random where Linux spreads the addresses widely.
        command = [tool("setarch"), "--addr-no-randomize", path, test]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run, REPORTS[request.param]


@pytest.mark.parametrize(
    "test", ["launches", "sleeping", "callers", "closing", "failing", "stopping"]
)
def test_it_is_clean(program, test):
    run, _ = program
    done = run(test)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_fault_would_be_found(program):
    run, report = program
    assert report in run("misbehaving").stderr
