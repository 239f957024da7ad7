"""Keeps what calls need from one call to the next, and lets go of what is no longer used."""

from __future__ import annotations

import threading
import time
import weakref
from contextlib import suppress
from typing import Any, Generic, TypeVar

from ..forks import after_fork_in_child, new_lock
from .layout import SMALL_BYTES

T = TypeVar("T")

# An item goes once it has been idle from one sweep to the next.
SWEEP_SECONDS = 3.0


class Shelf(Generic[T]):
    """Idle items, each of which serves one call at a time. Any thread may take and put.

    One item of at most `SMALL_BYTES` stays for good.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[T, int]] = []  # with the bytes that each holds; the top is last
        self._seen: list[tuple[T, int]] = []  # the entries at the last sweep

    def take(self) -> T | None:
        try:
            return self._entries.pop()[0]
        except IndexError:
            return None

    def put(self, item: T, size: int, has_shrunk: bool = False) -> None:
        """One that has shrunk goes to the bottom, so that the next calls let the others shrink."""
        if has_shrunk:
            self._entries.insert(0, (item, size))
        else:
            self._entries.append((item, size))
        if size > SMALL_BYTES or len(self._entries) > 1:
            _sweeper.watch(self)

    def sweep(self) -> bool:
        """Drop what no call has taken since the last sweep. Returns whether more may be dropped."""
        seen = set(map(id, self._seen))
        for entry in self._droppable():
            if id(entry) in seen:
                with suppress(ValueError):  # a call has just taken it
                    self._entries.remove(entry)
        self._seen = self._droppable()
        return bool(self._seen)

    def _droppable(self) -> list[tuple[T, int]]:
        entries = self._entries[:]
        if not entries:
            return []
        _, top_size = entries[-1]
        return entries[:-1] if top_size <= SMALL_BYTES else entries


class _Sweeper:
    """A thread that lives only while some shelf has something to drop."""

    def __init__(self) -> None:
        self._lock = new_lock()
        self._shelves: weakref.WeakSet[Shelf[Any]] = weakref.WeakSet()
        self._is_running = False
        after_fork_in_child(self._forget)

    def watch(self, shelf: Shelf[Any]) -> None:
        with self._lock:
            self._shelves.add(shelf)
            if not self._is_running:
                with suppress(RuntimeError):  # no thread is to be had; the next call tries again
                    threading.Thread(target=self._run, name="stepwell-sweeper", daemon=True).start()
                    self._is_running = True

    def _run(self) -> None:
        while self._sweep():
            time.sleep(SWEEP_SECONDS)

    def _sweep(self) -> bool:
        with self._lock:
            self._shelves = weakref.WeakSet(shelf for shelf in self._shelves if shelf.sweep())
            self._is_running = bool(self._shelves)
            return self._is_running

    def _forget(self) -> None:
        self._is_running = False


_sweeper = _Sweeper()
