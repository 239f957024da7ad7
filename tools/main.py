"""The `stepwell` command. Exit status: 0 done, 1 refused or failed, 2 wrong usage."""

from __future__ import annotations

import argparse
import errno
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from ..errors import Error
from . import (
    bench,
    cache,
    check,
    compile,
    export,
    import_onnx,
    opt,
    profile,
    quantize,
    run,
    translate,
    tune,
    verify,
)

# Each has `add_arguments` and `run`, and imports the compiler only when it runs.
COMMANDS = {
    "import-onnx": import_onnx,
    "opt": opt,
    "translate": translate,
    "compile": compile,
    "export": export,
    "run": run,
    "check": check,
    "verify": verify,
    "bench": bench,
    "profile": profile,
    "tune": tune,
    "quantize": quantize,
    "cache": cache,
}


def execute(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="stepwell", description="Compile and run ONNX models.")
    parser.add_argument("--version", action="version", version=f"stepwell {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    options = parser.parse_args(arguments)
    _prepare_streams()
    try:
        for path in getattr(options, "plugin", ()):
            from ..driver.plugins import load_plugin

            load_plugin(path)
        COMMANDS[options.command].run(options)
        sys.stdout.flush()
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        if _has_reader_left(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        print(f"error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("error: out of memory", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        for note in getattr(interrupt, "__notes__", ()):
            print(note, file=sys.stderr)
        return 130
    return 0


def _prepare_streams() -> None:
    """On Windows too, a pipe gets UTF-8 and plain line ends, as it does for IR."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            encoding = "utf-8" if sys.platform == "win32" else stream.encoding
            stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")


def _has_reader_left(error: OSError) -> bool:
    """Windows reports a pipe that has closed as an invalid argument."""
    is_of_a_pipe = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return is_of_a_pipe or isinstance(error, BrokenPipeError)


def main() -> NoReturn:
    sys.exit(execute(sys.argv[1:]))


def main_import_onnx() -> NoReturn:
    sys.exit(execute(["import-onnx", *sys.argv[1:]]))


def main_opt() -> NoReturn:
    sys.exit(execute(["opt", *sys.argv[1:]]))
