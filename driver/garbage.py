"""Pauses Python's garbage collector while IR is built."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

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


def _resume_garbage_collection() -> None:
    global _is_collection_paused
    if _is_collection_paused:
        gc.enable()
        _is_collection_paused = False


# The thread that has paused it does not live on in a child.
os.register_at_fork(after_in_child=_resume_garbage_collection)
