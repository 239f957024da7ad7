"""Describe a model without compiling it, and list all its faults."""

from __future__ import annotations

import argparse
import json
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from ..errors import ModelError
from . import options, session
from .table import printable

if TYPE_CHECKING:
    from ..instruments.check import Fault, Report

SHOWN_PORTS = 12
SHOWN_NODES = 5
LONGEST_FORMULA = 70
_PLACES = {
    "cpu": "on the CPU",
    "gpu": "on the GPU",
    "host": "on the host",
    "folded": "folded while compiling",
    "onnxruntime": "in onnxruntime",
    "refused": "refused",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an .onnx file")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    options.add_compiling(parser)
    options.add_fallback(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..frontend.model_file import ModelFile
    from ..instruments.check import check

    report = check(ModelFile.open(arguments.model), session.settings_of(arguments))
    text = json.dumps(asdict(report), indent=2) if arguments.json else "\n".join(_lines(report))
    options.write_text(text + "\n", "-")
    if count := len(report.faults):
        raise ModelError(f"{arguments.model} has {count} fault{'s' * (count > 1)}")


def _lines(report: Report) -> Iterator[str]:
    for kind, ports in ("input ", report.inputs), ("output", report.outputs):
        for name, type in list(ports.items())[:SHOWN_PORTS]:
            yield f"{kind} {printable(name)}: {type}"
        if len(ports) > SHOWN_PORTS:
            yield f"{kind} and {len(ports) - SHOWN_PORTS} more; --json lists them"
    yield f"parameters: {report.parameters:,} ({report.parameter_bytes / 2**20:.1f} MiB)"
    if isinstance(report.flops, int):
        yield f"FLOPs: {report.flops:,}"
    elif report.flops:
        is_short = len(report.flops) <= LONGEST_FORMULA
        yield f"FLOPs: {report.flops if is_short else 'fix the sizes with --dim to count them'}"
    for place, heading in _PLACES.items():
        counts = [(at[place], printable(op)) for op, at in report.ops.items() if place in at]
        if counts:
            text = ", ".join(
                f"{op}\N{NO-BREAK SPACE}{n}" for n, op in sorted(counts, key=lambda c: -c[0])
            )
            wrapped = textwrap.fill(f"{heading}: {text}", 100, subsequent_indent="  ")
            yield wrapped.replace("\N{NO-BREAK SPACE}", " ")
    for number, part in enumerate(report.parts, 1):
        names = ", ".join(map(printable, part.nodes[:SHOWN_NODES]))
        rest = f", and {len(part.nodes) - SHOWN_NODES} more" * (len(part.nodes) > SHOWN_NODES)
        yield f"part {number} {_PLACES[part.place]}: {names}{rest}"
    yield from map(printable, report.notes)
    alike: defaultdict[str, list[Fault]] = defaultdict(list)
    for fault in report.faults:
        alike[fault.reason if not fault.inputs else repr(fault)].append(fault)
    for first, *others in alike.values():
        subject = (
            f"node '{printable(first.node)}' ({printable(first.op or '')}): " if first.node else ""
        )
        yield f"\nfault: {subject}{first.reason}"
        for number, (type, origin) in enumerate(first.inputs):
            yield f"  input {number}: {type}{f' from {printable(origin)}' * bool(origin)}"
        if others:
            names = ", ".join(f"'{printable(other.node or '')}'" for other in others[:SHOWN_NODES])
            rest = f", and {len(others) - SHOWN_NODES} more" * (len(others) > SHOWN_NODES)
            yield f"  likewise {names}{rest}"
