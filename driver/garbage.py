"""Pauses Python's garbage collector while IR is built, and frees the IR afterwards."""

from __future__ import annotations

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..forks import after_fork_in_child

_is_collection_paused = False


@contextmanager
def paused_garbage_collection() -> Iterator[None]:
    """IR is many small objects that live long, so that collections take time and free little."""
    global _is_collection_paused
    if not gc.isenabled():
        yield
        return
    _is_collection_paused = True
    gc.disable()
    try:
        yield
    finally:
        _resume_garbage_collection()


def free_young_garbage() -> None:
    """Free what was built since the last such call and is no longer used."""
    if _is_collection_paused:
        gc.collect(0)


def free_garbage() -> None:
    """Free what was built during the pause and is no longer used, and give its pages back.

    All that is in the two young generations, so the rest of the process's objects are not visited.
    """
    if _is_collection_paused:
        gc.collect(1)
    if sys.platform != "linux":
        return
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc has it, and musl does not
        trim(0)


def _resume_garbage_collection() -> None:
    global _is_collection_paused
    if _is_collection_paused:
        gc.enable()
        _is_collection_paused = False


# The thread that has paused it does not live on in a child.
after_fork_in_child(_resume_garbage_collection)
