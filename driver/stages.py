"""Keeps the IR of a compile: after every pass on request, and before one that has failed."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects.text import print_ir
from ..errors import Error, InternalError
from ..files import StrPath, cache_folder, write_atomically
from ..systems import command_line
from .generate_code import GenerateCode
from .pass_manager import run_passes


class StageDumps:
    """Writes `00-import.mlir` at once, and `01-infer-shapes.mlir` and so on when it is called."""

    def __init__(self, module: ModuleOp, folder: StrPath) -> None:
        self._module = module
        self._folder = folder
        self._numbers = count()
        self._dump("import")

    def __call__(self, one: ModulePass) -> None:
        self._dump(one.name)

    def _dump(self, name: str) -> None:
        path = Path(self._folder, f"{next(self._numbers):02}-{name.replace('/', '-')}.mlir")
        write_atomically(path, [print_ir(self._module).encode(errors="replace")], make_folder=True)


def with_reproducer(
    error: InternalError, reopen: Callable[[], tuple[ModuleOp, Sequence[ModulePass]]]
) -> InternalError:
    """The failed pass has spoilt the IR, so compile once more, and stop just before it."""
    message = f"{error}\nThis is a fault in Stepwell, not in the model."
    with suppress(Error):
        module, passes = reopen()
        for one in [*passes, GenerateCode()]:
            if one.name == error.stage:
                path = _save(print_ir(module).encode(errors="replace"))
                command = command_line(["stepwell", "opt", str(path), "-p", str(one.spec())])
                return InternalError(f"{message} This reproduces it:\n  {command}", error.stage)
            run_passes(module, [one])
    return InternalError(message, error.stage)


def _save(text: bytes) -> Path:
    name = f"stepwell-{hashlib.sha256(text).hexdigest()[:12]}.mlir"
    with suppress(Error):
        write_atomically(path := cache_folder() / "failures" / name, [text], make_folder=True)
        return path
    write_atomically(path := Path(tempfile.mkdtemp(), name), [text])
    return path
