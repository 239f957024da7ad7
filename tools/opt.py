"""Run passes on IR."""

from __future__ import annotations

import argparse
import dataclasses
import re
import sys
import time
from collections import Counter
from typing import TYPE_CHECKING

from ..errors import Error, InternalError, blaming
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
    for flag, summary in {
        "--print-ir-after-all": "print the IR to stderr after every pass",
        "--time-passes": "print the time that each pass took to stderr",
        "--list-passes": "list the pipelines, the passes and their options",
        "--split-input-file": f"treat the parts between '{SEPARATOR}' lines as separate inputs",
        "--verify-diagnostics": "require exactly the errors that expected-error comments announce",
    }.items():
        parser.add_argument(flag, action="store_true", help=summary)


def run(arguments: argparse.Namespace) -> None:
    from ..dialects.text import Source, read_text
    from ..driver.pipelines import find_pass, parse_passes, paused_garbage_collection
    from .diagnostics import verify_diagnostics

    if arguments.list_passes:
        options.write_text(_list_passes(), arguments.output)
        return
    passes = [one for text in arguments.passes for one in parse_passes(text)]
    for name in arguments.print_ir_after:
        find_pass(name)
    text, name = read_text(arguments.file), "<stdin>" if arguments.file == "-" else arguments.file
    chunks = re.split(f"(?m)^{SEPARATOR} *$", text) if arguments.split_input_file else [text]
    results: list[str] = []
    spent, line = Counter[str](), 1
    with paused_garbage_collection():
        for chunk in chunks:
            source = Source(chunk, name, line)
            line += chunk.count("\n")
            if arguments.verify_diagnostics:
                results.append(
                    verify_diagnostics(source, lambda s: _transform(s, passes, arguments, spent))
                )
            else:
                results.append(_transform(source, passes, arguments, spent))
    options.write_text(f"{SEPARATOR}\n".join(results), arguments.output)
    if arguments.time_passes:
        for step, microseconds in [*spent.items(), ("total", spent.total())]:
            print(f"{microseconds / 1e6:9.3f} s  {step}", file=sys.stderr)


def _transform(
    source: Source, passes: list[ModulePass], arguments: argparse.Namespace, spent: Counter[str]
) -> str:
    from ..dialects.locations import OpError
    from ..dialects.module import set_target
    from ..dialects.text import print_ir
    from ..dialects.verifier import verify_module
    from ..driver.pipelines import run_passes

    last = time.perf_counter_ns()

    def account(step: str) -> None:
        nonlocal last
        now = time.perf_counter_ns()
        spent[step] += (now - last) // 1000
        last = now

    def after(one: ModulePass) -> None:
        account(one.name)
        if arguments.print_ir_after_all or one.name in arguments.print_ir_after:
            print(f"// IR after {one.name}\n{print_ir(module)}", file=sys.stderr)
            account("(print)")
        try:
            verify_module(module)
        except Error as error:
            raise InternalError(f"pass '{one.name}' left invalid IR: {error}") from None
        account("(verify)")

    with blaming("parse"):
        module = source.parse()
    account("(parse)")
    if arguments.target != "cpu":
        set_target(module, arguments.target)
    try:
        run_passes(module, passes, after)
    except OpError as error:
        raise source.explain(error) from None
    text = print_ir(module)
    account("(print)")
    return text


def _list_passes() -> str:
    from ..driver.pipelines import PIPELINES, PLUGIN_PASSES, find_pass

    lines: list[str] = []
    groups = {f"{pipeline} runs:": list(names) for pipeline, names in PIPELINES.items()}
    groups["in no pipeline:"] = ["generate-code"]
    if PLUGIN_PASSES:
        groups["from plugins:"] = list(PLUGIN_PASSES)
    for heading, names in groups.items():
        lines.append(heading)
        for one in map(find_pass, names):
            lines.append(f"  {one.name:24}{one.__doc__}")
            fields = dataclasses.fields(one)
            lines += [
                f"{'':28}option {field.name}={str(field.default).lower()}" for field in fields
            ]
    return "\n".join(lines) + "\n"
