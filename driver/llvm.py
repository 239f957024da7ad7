"""Runs LLVM in worker processes, because it holds a global lock and aborts on some errors.

They are plain subprocesses, so they also work from a notebook, an unguarded script and a daemonic
process. They are kept for the next compile, and end with this process.
"""

from __future__ import annotations

import atexit
import pickle
import subprocess
import sys
import tempfile
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from ..errors import Error, InternalError
from ..forks import after_fork_in_child, no_fork
from ..processors import Processor
from ..runtime.model import thread_count
from ..systems import WITHOUT_A_WINDOW, loadable_form

MAX_WORKERS = 16


class _Worker:
    def __init__(self) -> None:
        script = Path(__file__).with_name("llvm_worker.py")
        try:
            # A child that inherited the far ends of the pipes would keep them from closing.
            with no_fork:
                self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the worker)
                self._process: Any = subprocess.Popen(
                    [sys.executable, "-S", "-P", script],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._log,
                    creationflags=WITHOUT_A_WINDOW,
                )
                _workers.add(self)
            self._send(sys.path)
        except OSError as error:
            raise Error(f"cannot start a process for LLVM: {error}") from None

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: tuple[Any, ...]) -> bytes | str:
        try:
            self._send(request)
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._process.wait()
            self._log.seek(0)
            return f"it ended the process. {self._log.read(2000).decode(errors='replace')}"

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in self._process.stdin, self._process.stdout, self._log:
            with suppress(OSError):
                stream.close()

    def disown(self) -> None:
        """In a forked child: close the pipes, and send none of what the parent has buffered."""
        for stream in self._process.stdin, self._process.stdout, self._log:
            stream.raw.close()
        self._process.returncode = 0  # there is nothing to wait for

    def _send(self, message: object) -> None:
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()


_workers: weakref.WeakSet[_Worker] = weakref.WeakSet()
_idle: list[_Worker] = []


def _disown_workers() -> None:
    for worker in _workers:
        worker.disown()
    _idle.clear()


after_fork_in_child(_disown_workers)


@atexit.register
def _close_workers() -> None:
    while _idle:
        _idle.pop().close()


def _take_worker() -> _Worker:
    with suppress(IndexError):
        while not (worker := _idle.pop()).is_alive:
            worker.close()
        return worker
    return _Worker()


def start_worker() -> None:
    """Get one worker ready while the passes run."""
    _idle.append(_take_worker())


def generate(
    text: str,
    processor: Processor,
    *,
    optimize: bool = True,
    as_assembly: bool = False,
    for_a_linker: bool = False,
) -> bytes:
    """An object is for Stepwell to load, unless it is `for_a_linker` of the target's system."""
    form = (processor.triple, "pic", "small") if for_a_linker else loadable_form(processor.triple)
    machine = *form, processor.cpu, processor.features, 2 if optimize else 0
    worker = _take_worker()
    try:
        answer = worker.ask((text, machine, as_assembly))
    except BaseException:
        worker.close()  # its answer would be taken for that to the next request
        raise
    _idle.append(worker)
    if isinstance(answer, str):
        raise InternalError(f"LLVM refused the generated code: {answer.strip()[:2000]}")
    return answer


class CodeGenerator:
    """Generates code on all cores, while the caller prepares more."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(min(thread_count(None), MAX_WORKERS))

    def submit(self, text: str, processor: Processor, **options: bool) -> Future[bytes]:
        """The options are those of `generate`."""
        return self._threads.submit(generate, text, processor, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)
