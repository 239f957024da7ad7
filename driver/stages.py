"""Keeps the IR of a compile: after every pass on request, and before one that has failed."""

from __future__ import annotations

import hashlib
import shlex
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects.text import print_ir
from ..errors import Error, InternalError
from ..files import StrPath, cache_folder, write_atomically
from .pipelines import parse_passes, run_passes


def dump_stages(module: ModuleOp, passes: Sequence[ModulePass], folder: StrPath) -> None:
    """Run the passes, and write `00-import.mlir`, `01-infer-shapes.mlir` and so on."""

    def dump(number: int, name: str) -> None:
        path = Path(folder, f"{number:02}-{name.replace('/', '-')}.mlir")
        write_atomically(path, [print_ir(module).encode(errors="replace")], make_folder=True)

    dump(0, "import")
    for number, one in enumerate(passes, 1):
        run_passes(module, [one])
        dump(number, one.name)


def with_reproducer(
    error: InternalError, reopen: Callable[[], tuple[ModuleOp, Sequence[ModulePass]]]
) -> InternalError:
    """The failed pass has spoilt the IR, so compile once more, and stop just before it."""
    message = f"{error}\nThis is a fault in Stepwell, not in the model."
    with suppress(Error):
        module, passes = reopen()
        for one in [*passes, *parse_passes("generate-code")]:
            if one.name == error.stage:
                path = _save(print_ir(module).encode(errors="replace"))
                command = shlex.join(["stepwell", "opt", str(path), "-p", str(one.spec())])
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
