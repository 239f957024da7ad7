"""The options that several subcommands take."""

from __future__ import annotations

import argparse
import math
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from ..api.settings import PRECISIONS
from ..errors import Error
from ..files import write_atomically
from ..processors import TARGET_NAMES


def add_sizes(parser: argparse.ArgumentParser) -> None:
    repeatable = {"action": "append", "default": []}
    parser.add_argument("--dim", type=_dim, metavar="NAME=N", help="fix a named size", **repeatable)
    parser.add_argument(
        "--shape",
        type=_shape,
        metavar="INPUT=1x3x640x640",
        help="fix an input's shape",
        **repeatable,
    )


def add_target(parser: argparse.ArgumentParser) -> None:
    names = ", ".join(TARGET_NAMES)
    systems = "+linux, +windows or +macos at the end names the system"
    parser.add_argument(
        "--target", default="cpu", help=f"{names}; {systems} (default: cpu, this machine)"
    )


def add_fallback(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fallback",
        action="store_const",
        const="onnxruntime",
        help="run the nodes that cannot be compiled in onnxruntime",
    )
    parser.add_argument(
        "--deny",
        action="append",
        default=[],
        metavar="NAME",
        help="with --fallback: leave this op or node to onnxruntime too",
    )


def add_general(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--general",
        action="store_true",
        help="also serve the calls in which axes of one name differ",
    )


def add_carry(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--carry",
        type=_carried,
        action="append",
        default=[],
        metavar="OUTPUT=INPUT",
        help="an output that a stream keeps for its next run; * in both names matches any text",
    )


def carry_of(arguments: argparse.Namespace) -> dict[str, str]:
    """What `--carry` names, with each * filled in."""
    from ..api.carry import expand_carry

    return expand_carry(arguments.model, getattr(arguments, "carry", ()))


def add_plugins(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE.py",
        help="load the ops, passes, dialects and targets that a Python file defines",
    )


def add_compiling(parser: argparse.ArgumentParser) -> None:
    add_sizes(parser)
    add_target(parser)
    add_plugins(parser)
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        help="bfloat16 lets products round their factors to that (default: float32)",
    )
    parser.add_argument(
        "--disable",
        action="extend",
        type=lambda text: text.split(","),
        default=[],
        metavar="PASS",
        help="leave out optional passes, such as winograd",
    )
    parser.add_argument(
        "--schedules", metavar="FILE", help="lines from --emit schedules, edited or cut down"
    )


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"expected a positive number, not {text!r}")
        return value

    return number


def add_text_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", default="-", metavar="FILE", help="default: stdout")


def write_text(text: str, path: str) -> None:
    if path == "-":
        sys.stdout.buffer.write(text.encode(errors="replace"))
    else:
        write_atomically(path, [text.encode(errors="replace")])


def refuse_to_overwrite(source: str, output: str | None) -> None:
    if output and Path(output).exists() and Path(source).exists() and Path(source).samefile(output):
        raise Error(f"{output} is the model itself; choose another output file")


def require_writable(output: str) -> None:
    """Say so before long work, and not after it."""
    path = Path(output)
    if output != "-" and (path.is_dir() or not os.access(path.absolute().parent, os.W_OK)):
        raise Error(f"cannot write {output}; name a file in a folder that exists and is writable")


def _dim(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(.+)=\s*(\d+)\s*", text, re.DOTALL)):
        raise argparse.ArgumentTypeError(f"expected a name and a size, like batch=1, not {text!r}")
    return match[1], int(match[2])


def _carried(text: str) -> str:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"expected the form present=past, not {text!r}")
    return text


def _shape(text: str) -> tuple[str, list[int]]:
    match = re.fullmatch(r"(.+)=[\[(]?((?:\s*\d+\s*(?:[xX,](?=\s*\d)|(?!\d)))*)[\])]?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"expected the form images=1x3x640x640, not {text!r}")
    return match[1], [int(size) for size in re.findall(r"\d+", match[2])]
