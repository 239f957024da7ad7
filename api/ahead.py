"""Does work on large files beside the compiler. Hashing and copying release the GIL."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import TypeVar

from ..frontend.source_files import WatchedFile

T = TypeVar("T")
# Fewer bytes take a few milliseconds.
WORTH_A_THREAD = 8 << 20


def ahead(work: Callable[[], T], files: Iterable[WatchedFile]) -> Callable[[], T]:
    """A function that gives the result of the work, which starts now if its files are large.

    Work that has failed on its thread is done again by the caller, who so gets the error.
    """
    once = cache(work)
    if sum(file.size for file in files) < WORTH_A_THREAD:
        return once

    def attempt() -> None:
        with suppress(Exception):
            once()

    thread = threading.Thread(target=attempt, name="stepwell-files", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # the process may have no more threads
        return once

    def result() -> T:
        thread.join()
        return once()

    return result
