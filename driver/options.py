"""What steers the way from IR to an artifact. Nothing here imports the compiler."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ..errors import InputError
from ..files import StrPath, read_text

# Called with what is being done, how many steps of it are finished, and how many there are.
Progress = Callable[[str, int, int], None]


def no_progress(activity: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class ScheduleFile:
    """With `for_a_part` of the model, the lines that name other nodes are passed over."""

    name: str
    text: str
    for_a_part: bool = False

    @classmethod
    def read(cls, path: StrPath) -> ScheduleFile:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"schedules takes the path of a file, not {type(path).__name__}")
        return cls(str(path), read_text(path))


@dataclass(frozen=True)
class Options:
    """`dump_dir` gets the IR after every pass. `remarks` are wanted even of cached kernels."""

    disable: Collection[str] = ()
    schedules: ScheduleFile | None = None
    dump_dir: StrPath | None = None
    remarks: bool = False
