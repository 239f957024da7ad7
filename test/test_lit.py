"""Runs the lit tests, one folder at a time, so that `pytest` covers everything."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
FILES = [
    p
    for p in TESTS.rglob("*")
    if p.suffix in (".mlir", ".onnxtxt")
    and {"Inputs", "formats"}.isdisjoint(p.relative_to(TESTS).parts)
]
FOLDERS = sorted({path.parent.relative_to(TESTS).as_posix() for path in FILES})


@pytest.mark.parametrize("folder", FOLDERS)
def test_lit(folder):
    lit = Path(sysconfig.get_path("scripts"), "lit")
    files = [path for path in FILES if path.parent == TESTS / folder]
    done = subprocess.run([lit, "-v", "-j1", *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
