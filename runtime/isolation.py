"""Runs a function in a child process, so that a crash ends only that."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..forks import no_fork
from ..systems import WITHOUT_A_WINDOW

Send = Callable[[object], None]
Work = Callable[[Send], None]


def messages_of_child(work: Work) -> Iterator[Any]:
    """What `work` sends until it ends or crashes. It and its messages must pickle."""
    return _spawned(work) if sys.platform == "win32" else _forked(work)


def _forked(work: Work) -> Iterator[Any]:
    reader, writer = os.pipe()
    with warnings.catch_warnings(action="ignore"):  # of threads, none of which the child needs
        child = os.fork()
    if not child:
        try:
            os.close(reader)
            signal.signal(signal.SIGSEGV, signal.SIG_DFL)
            _serve(work, os.fdopen(writer, "wb"))
        finally:
            os._exit(0)
    os.close(writer)
    try:
        with os.fdopen(reader, "rb") as stream:
            yield from _received(stream)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _spawned(work: Work) -> Iterator[Any]:
    script = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m._serve_parent()"
    command = [sys.executable, "-P", "-c", script, *sys.path, str(Path(__file__).parents[2])]
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with no_fork:
        child: Any = subprocess.Popen(command, creationflags=WITHOUT_A_WINDOW, **pipes)
    with child:
        try:
            pickle.dump(work, child.stdin)
            child.stdin.close()
            yield from _received(child.stdout)
        finally:
            child.kill()


def _serve_parent() -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.SetErrorMode(msvcrt.SEM_NOGPFAULTERRORBOX)
    _serve(pickle.load(sys.stdin.buffer), sys.stdout.buffer)


def _serve(work: Work, stream: IO[bytes]) -> None:
    def send(message: object) -> None:
        pickle.dump(message, stream)
        stream.flush()

    work(send)


def _received(stream: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(stream)
