"""One line of progress, shown only on a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CLEAR_LINE = "\r\033[K"
_BAR_WIDTH = 20


@contextmanager
def progress_line() -> Iterator[Callable[[str, int, int], None]]:
    start = time.monotonic()
    visible = sys.stderr.isatty()

    def write(text: str) -> None:
        if visible:
            print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)

    def show(activity: str, done: int, total: int) -> None:
        bar = "#" * (_BAR_WIDTH * done // total)
        write(
            f"[{bar:{_BAR_WIDTH}}] {time.monotonic() - start:5.1f} s  {activity} ({done}/{total})"
        )

    show("reading the model", 0, 1)
    try:
        yield show
    finally:
        write("")
