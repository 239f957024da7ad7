"""Keeps Stepwell usable in a child that is forked while other threads are inside it.

A child has only the thread that forked, so whatever the others held would stay locked for ever.
There are two cures:

- A fork waits for what is short and cannot be undone: an import, a call of LLVM, the start of a
  process.
- The child renews the locks that guard long work, such as a compile, and does that work again.
"""

from __future__ import annotations

import _imp
import _thread

# It and `logging` lock themselves before a fork. What is registered last runs first, so by
# importing them here a fork waits for other threads before it takes those locks from them.
import concurrent.futures.thread  # noqa: F401
import functools
import math
import os
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType

# A fork goes ahead when imports have stood still for this long, as they may be waiting for it.
PATIENCE_SECONDS = 30
_RETRY_SECONDS = 0.002

# No fork happens while another thread holds this.
no_fork = threading.RLock()
_locks: weakref.WeakSet[_thread.RLock] = weakref.WeakSet()
_forking = threading.local()


def new_lock() -> _thread.RLock:
    """A reentrant lock that is free in a child. What it guards must be whole at every line.

    It has no wrapper, since in a Python `__exit__` Ctrl-C could strike before the release.
    """
    lock = threading.RLock()
    _locks.add(lock)
    return lock


def after_fork_in_child(function: Callable[[], object]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=function)


def _free(lock: _thread.RLock) -> None:
    """Let go on behalf of a thread that is gone, as `logging` does with its own locks."""
    if lock.acquire(blocking=False):
        lock.release()
    else:
        lock._at_fork_reinit()  # type: ignore[attr-defined]


def _before_fork() -> None:
    _forking.held = ExitStack()
    imported = None
    deadline = math.inf
    while not _hold_others_off(_forking.held) and time.monotonic() < deadline:
        _forking.held.close()
        time.sleep(_RETRY_SECONDS)
        if imported != len(sys.modules):
            imported = len(sys.modules)
            deadline = time.monotonic() + PATIENCE_SECONDS


def _hold_others_off(held: ExitStack) -> bool:
    """Take the locks that a fork needs. Returns False if another thread is in the way."""
    _imp.acquire_lock()  # every import begins by taking this for a moment
    held.callback(_imp.release_lock)
    stacks = sys._current_frames()
    del stacks[threading.get_ident()]
    if any(map(_is_importing, stacks.values())):
        return False
    locks = [no_fork]
    if llvm := getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None):
        locks.append(llvm._lock._lock)
    for lock in locks:
        if not lock.acquire(timeout=_RETRY_SECONDS):
            return False
        held.callback(lock.release)
    return True


def _is_importing(innermost: FrameType) -> bool:
    """Whether a thread imports a part of Stepwell, or imports something for it."""
    is_in_import = False
    for frame, _ in traceback.walk_stack(innermost):
        code = frame.f_code
        is_in_import = is_in_import or code.co_filename.startswith("<frozen importlib")
        is_ours = _is_our_module(frame.f_globals.get("__name__"))
        if is_ours and (is_in_import or code.co_name == "<module>"):
            return True
    return False


def _is_our_module(name: object) -> bool:
    return str(name).partition(".")[0] == __package__


def _after_fork() -> None:
    if held := vars(_forking).pop("held", None):
        held.close()


def _in_child() -> None:
    _after_fork()
    for lock in _locks:
        _free(lock)
    if sys.version_info < (3, 12):
        _renew_cached_properties()


def _renew_cached_properties() -> None:
    """In Python 3.11, all instances of a class compute a `cached_property` under one lock."""
    modules = [module for name, module in sys.modules.items() if _is_our_module(name)]
    classes = {item for m in modules for item in vars(m).values() if isinstance(item, type)}
    for owner in classes:
        for member in vars(owner).values():
            if isinstance(member, functools.cached_property):
                vars(member)["lock"] = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
