"""Run passes on IR."""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from ..errors import Error, InternalError, blaming
from ..files import read_text
from . import options

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from ..dialects.text import Source

SEPARATOR = "// -----"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", help="default: stdin")
    parser.add_argument(
        "-p",
        "--passes",
        action="append",
        default=[],
        metavar="PASS,PASS{option=value}",
        help="passes and pipelines, in order",
    )
    options.add_text_output(parser)
    options.add_target(parser)
    options.add_plugins(parser)
    parser.add_argument(
        "--print-ir-after",
        action="append",
        default=[],
        metavar="PASS",
        help="print the IR to stderr after this pass",
    )
    flags = {
        "--print-ir-after-all": "print the IR to stderr after every pass",
        "--generic": "print MLIR's generic form, which upstream MLIR's tools parse",
        "--time-passes": "print the time that each pass took to stderr",
        "--remarks": "print what was not fused, tiled or vectorised, and why, to stderr",
        "--list-passes": "list the pipelines, the passes and their options",
        "--split-input-file": f"treat the parts between '{SEPARATOR}' lines as separate inputs",
        "--verify-diagnostics": "require exactly the errors that expected-error comments announce",
    }
    for flag, summary in flags.items():
        parser.add_argument(flag, action="store_true", help=summary)


def run(arguments: argparse.Namespace) -> None:
    from ..dialects.text import Source
    from ..driver.garbage import paused_garbage_collection
    from ..driver.pipelines import require_known_names
    from ..passes.remarks import collecting_remarks
    from .diagnostics import verify_diagnostics
    from .list_passes import list_passes

    if arguments.list_passes:
        options.write_text(list_passes(arguments.target), arguments.output)
        return
    require_known_names(",".join([*arguments.passes, *arguments.print_ir_after]))
    text = read_text(arguments.file)
    name = "<stdin>" if arguments.file == "-" else arguments.file
    chunks = re.split(f"(?m)^{SEPARATOR} *$", text) if arguments.split_input_file else [text]
    results: list[str] = []
    spent = Counter[str]()
    transform = partial(_transform, arguments=arguments, spent=spent)
    line = 1
    with paused_garbage_collection(), collecting_remarks() as remarks:
        for chunk in chunks:
            source = Source(chunk, name, line)
            line += chunk.count("\n")
            if arguments.verify_diagnostics:
                results.append(verify_diagnostics(source, transform))
            else:
                results.append(transform(source))
    options.write_text(f"{SEPARATOR}\n".join(results), arguments.output)
    if arguments.remarks:
        sys.stderr.writelines(f"{remark}\n" for remark in remarks)
    if arguments.time_passes:
        for step, microseconds in [*spent.items(), ("total", spent.total())]:
            print(f"{microseconds / 1e6:9.3f} s  {step}", file=sys.stderr)


def _transform(source: Source, arguments: argparse.Namespace, spent: Counter[str]) -> str:
    from ..dialects.locations import OpError
    from ..dialects.text import print_ir
    from ..dialects.verifier import verify_module
    from ..driver.pass_manager import run_passes
    from ..driver.pipelines import parse_passes
    from ..driver.registry import ParsingContext, set_target

    last = time.perf_counter_ns()

    def account(step: str) -> None:
        nonlocal last
        now = time.perf_counter_ns()
        spent[step] += (now - last) // 1000
        last = now

    def after(one: ModulePass) -> None:
        account(one.name)
        if arguments.print_ir_after_all or one.name in arguments.print_ir_after:
            print(f"// IR after {one.name}\n{print_ir(module, arguments.generic)}", file=sys.stderr)
            account("(print)")
        try:
            verify_module(module)
        except Error as error:
            raise InternalError(f"pass '{one.name}' left invalid IR: {error}") from None
        account("(verify)")

    with blaming("parse"):
        module = source.parse(ParsingContext())
    account("(parse)")
    if arguments.target != "cpu":
        set_target(module, arguments.target)
    passes = parse_passes(",".join(arguments.passes), module)
    try:
        run_passes(module, passes, after)
    except OpError as error:
        raise source.explain(error) from None
    text = print_ir(module, arguments.generic)
    account("(print)")
    return text
