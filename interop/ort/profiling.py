"""A session's profile, as a file in onnxruntime's form."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from ...files import write_atomically
from ...runtime.artifact import Launch

# As in onnxruntime, later events are dropped.
MAX_EVENTS = 1_000_000


class Profiler:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._origin = time.perf_counter()
        now = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.start_ns // 1000 % 1_000_000:06}"
        self._path = f"{prefix}_{now}.json"
        self._events: list[dict[str, Any]] = []

    def note(self, category: str, name: str, start: float, **details: Any) -> None:
        """An event that began at that reading of `perf_counter`, and ends now."""
        if len(self._events) < MAX_EVENTS:
            times = {"ts": start - self._origin, "dur": time.perf_counter() - start}
            event = {key: round(1e6 * seconds) for key, seconds in times.items()}
            place = {"pid": os.getpid(), "tid": threading.get_native_id()}
            self._events.append(
                {"cat": category, "name": name, "ph": "X", "args": details} | event | place
            )

    def observe(self, launch: Launch, arguments: Sequence[int], run: Callable[[], object]) -> None:
        """A kernel is named after the first of the nodes that it computes."""
        start = time.perf_counter()
        run()
        name = f"{next(iter(launch.nodes), 'copy')}_kernel_time"
        kind = launch.kernel.partition("_")[0]
        self.note("Node", name, start, op_name=kind, provider="Stepwell", nodes=list(launch.nodes))

    def write(self) -> str:
        write_atomically(self._path, [json.dumps(self._events).encode()])
        return self._path
