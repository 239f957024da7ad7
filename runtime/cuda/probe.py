"""Finds the GPUs without initialising CUDA here, since a child that is forked afterwards could not
use it. A process of its own asks the driver."""

from __future__ import annotations

import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE

from ...errors import Error
from ...forks import no_fork
from ...systems import WITHOUT_A_WINDOW
from .driver import call, device, driver_version

_PATIENCE_SECONDS = 60
_SCRIPT = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as probe; probe._report()"


def usable_gpus() -> tuple[int, ...]:
    """The numbers of those that Stepwell can run on."""
    try:
        driver_version()
    except Error:
        return ()
    return _ask(os.environ.get("CUDA_VISIBLE_DEVICES"))


@cache
def _ask(visible: str | None) -> tuple[int, ...]:
    """The answer holds for one value of CUDA_VISIBLE_DEVICES."""
    command = [sys.executable, "-P", "-c", _SCRIPT, *sys.path, str(Path(__file__).parents[3])]
    try:
        with no_fork:  # a child that inherited the far end of the pipe would keep it from closing
            probe = subprocess.Popen(
                command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, creationflags=WITHOUT_A_WINDOW
            )
        with probe:
            try:
                report, _ = probe.communicate(timeout=_PATIENCE_SECONDS)
            finally:
                probe.kill()
    except (OSError, subprocess.TimeoutExpired):
        return ()
    lines = (line.split() for line in report.splitlines())
    return tuple(int(words[1]) for words in lines if words[:1] == [b"usable"])


def _report() -> None:
    call("cuInit", 0)
    for number in range(call("cuDeviceGetCount")):
        try:
            device(number)
        except Error:
            continue
        print("usable", number)
