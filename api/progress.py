"""One line of progress, shown only on a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BAR_WIDTH = 20


@contextmanager
def progress_line(subject: str = "", after: float = 0) -> Iterator[Callable[[str, int, int], None]]:
    """It appears `after` so many seconds, and begins with the subject."""
    start = time.monotonic()
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    shown = ""

    def write(text: str) -> None:
        """Spaces wipe the last line, as Windows' console may not know the escape for that."""
        nonlocal shown
        if is_terminal and time.monotonic() - start >= after:
            print(f"\r{' ' * len(shown)}\r{text}", end="", file=sys.stderr, flush=True)
            shown = text

    def show(activity: str, done: int, total: int) -> None:
        bar = "#" * (_BAR_WIDTH * done // total)
        seconds = time.monotonic() - start
        write(f"{subject}[{bar:{_BAR_WIDTH}}] {seconds:5.1f} s  {activity} ({done}/{total})")

    show("reading the model", 0, 1)
    try:
        yield show
    finally:
        write("")
