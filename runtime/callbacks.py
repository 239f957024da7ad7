"""Lets Python functions stand in the table of a run: a GPU's functions, or a tracer's `launch`.

A plain ctypes callback will not do. Python runs signal handlers as soon as it enters a function,
before any `try`, and ctypes then prints their exception and returns garbage to the native caller.
So each entry of the table is a native stub, which resumes a generator inside its `try`. Unless the
generator answers, the stub stops the run and returns a failure.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Generator, Mapping
from ctypes import c_int64, c_void_p
from typing import NamedTuple

from .abi import TABLE, Call
from .control import Watch
from .native import link_for_good, native

Functions = Mapping[str, Callable[..., int]]


class _Stub(NamedTuple):
    arguments: int  # after the call
    failure: int  # what it returns when Python has not answered


_STUBS = {
    "arena": _Stub(1, 0),
    "allocate": _Stub(1, 0),
    "release": _Stub(1, 0),
    "launch": _Stub(4, 0),
    "extend": _Stub(2, 0),
    "enqueue": _Stub(3, 1),
    "download": _Stub(2, 0),
    "upload": _Stub(3, 1),
    "update": _Stub(5, 0),
    "call": _Stub(2, 1),
}
_NAMES = list(TABLE)
_RESUME = ctypes.CFUNCTYPE(None, c_void_p)


class PythonCall(Call):
    """`resume` is `void (Request*)`, or null once a request has failed."""

    _fields_ = (("resume", c_void_p),)


class _Request(ctypes.Structure):
    _fields_ = (
        ("is_answered", c_int64),
        ("answer", c_int64),
        ("entry", c_int64),
        ("arguments", c_int64 * 5),
    )


_ASK = f"""
%Request = type {{ i64, i64, i64, [5 x i64] }}

define internal i64 @ask(ptr %call, i64 %entry, [5 x i64] %arguments, i64 %failure) nounwind {{
  %request = alloca %Request
  %resume.field = getelementptr i8, ptr %call, i64 {PythonCall.resume.offset}
  %resume = load ptr, ptr %resume.field
  %has.failed = icmp eq ptr %resume, null
  br i1 %has.failed, label %fail, label %send
send:
  %named = insertvalue %Request zeroinitializer, i64 %entry, 2
  %filled = insertvalue %Request %named, [5 x i64] %arguments, 3
  store %Request %filled, ptr %request
  call void %resume(ptr %request)
  %reply = load %Request, ptr %request
  %flag = extractvalue %Request %reply, 0
  %is.answered = icmp ne i64 %flag, 0
  br i1 %is.answered, label %succeed, label %fail
succeed:
  %answer = extractvalue %Request %reply, 1
  ret i64 %answer
fail:
  store ptr null, ptr %resume.field
  %stopped.field = getelementptr i8, ptr %call, i64 {Call.stopped.offset}
  store i64 1, ptr %stopped.field
  ret i64 %failure
}}
"""


def _stub_source(name: str, stub: _Stub) -> str:
    parameters = "".join(f", i64 %argument{n}" for n in range(stub.arguments))
    lines = [f"define i64 @python_{name}(ptr %call{parameters}) nounwind {{"]
    packed = "zeroinitializer"
    for n in range(stub.arguments):
        lines.append(f"%packed{n} = insertvalue [5 x i64] {packed}, i64 %argument{n}, {n}")
        packed = f"%packed{n}"
    request = f"i64 {_NAMES.index(name)}, [5 x i64] {packed}, i64 {stub.failure}"
    lines += [f"%answer = call i64 @ask(ptr %call, {request})", "ret i64 %answer", "}"]
    return "\n".join(lines)


_SOURCE = "\n".join([_ASK, *(_stub_source(name, stub) for name, stub in _STUBS.items())])
_SYMBOLS = tuple(f"python_{name}" for name in _STUBS)


def native_entry(name: str) -> int:
    """The address of one of the CPU's functions, or 0 for one that only Python provides."""
    return c_int64.from_address(native().table + 8 * _NAMES.index(name)).value


class Callbacks:
    """The table of one run, with `functions` in place of the CPU's. They do not take the call.

    What one of them raises stops the run, and `watch` keeps it as the reason.
    """

    def __init__(self, functions: Functions, watch: Watch) -> None:
        stubs = link_for_good(_SOURCE, _SYMBOLS)
        self._table = (c_void_p * len(_NAMES))()
        for position, name in enumerate(_NAMES):
            if name in functions:
                self._table[position] = stubs[f"python_{name}"]
            else:
                self._table[position] = native_entry(name)
        answers = _answers(functions, watch)
        next(answers)
        self._resume = _RESUME(answers.send)

    def install(self, call: PythonCall) -> None:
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
            request = _Request.from_address(address)
            name = _NAMES[request.entry]
            request.answer = functions[name](*request.arguments[: _STUBS[name].arguments])
            request.is_answered = 1
            address = yield
    except GeneratorExit:
        return
    except BaseException as error:
        watch.stop(error)
    yield
