"""Lets Python functions stand in the table of a run: a GPU's functions, or a tracer's `launch`.

A plain ctypes callback will not do. Python runs signal handlers as soon as it enters a function,
before any `try`, and ctypes then prints their exception and returns garbage to the native caller.
So each entry of the table is a stub in `c/callbacks.c`, which resumes a generator inside its `try`.
Unless the generator answers, the stub stops the run and returns a failure.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Generator, Mapping
from ctypes import c_void_p

from .abi import TABLE
from .control import Watch
from .layout import Call, Request, Table
from .native import native

Functions = Mapping[str, Callable[..., int]]

_NAMES = list(TABLE)
_RESUME = ctypes.CFUNCTYPE(None, c_void_p)


class Callbacks:
    """The table of one run, with `functions` in place of the CPU's. They do not take the call.

    What one of them raises stops the run, and `watch` keeps it as the reason.
    """

    def __init__(self, functions: Functions, watch: Watch) -> None:
        self._table = Table.from_buffer_copy(native().table)
        for name in functions:
            setattr(self._table, name, getattr(native().python_table, name))
        answers = _answers(functions, watch)
        next(answers)
        self._resume = _RESUME(answers.send)

    def install(self, call: Call) -> None:
        """The caller keeps this object until the run has ended."""
        call.table = ctypes.addressof(self._table)
        # `ctypes.cast` would make a cycle, which keeps the functions' owners alive.
        call.resume = c_void_p.from_address(ctypes.addressof(self._resume)).value


def _answers(functions: Functions, watch: Watch) -> Generator[None, int, None]:
    try:
        # The loop is not first in the `try`, as Python 3.11 blames a signal at a backward jump on
        # the instruction before the loop.
        address = yield
        while True:
            request = Request.from_address(address)
            name = _NAMES[request.entry]
            request.answer = functions[name](*request.arguments[: request.argument_count])
            request.is_answered = 1
            address = yield
    except GeneratorExit:
        return
    except BaseException as error:
        watch.stop(error)
    yield
