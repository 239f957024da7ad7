"""Describe a model without compiling it, and list all its faults."""

from __future__ import annotations

import argparse
import json
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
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
        faults = "fault" if count == 1 else "faults"
        raise ModelError(f"{arguments.model} has {count} {faults}")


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
    yield from _op_lines(report)
    for number, part in enumerate(report.parts, 1):
        yield f"part {number} {_PLACES[part.place]}: {_first_few(part.nodes)}"
    yield from map(printable, report.notes)
    yield from _fault_lines(report.faults)


def _op_lines(report: Report) -> Iterator[str]:
    """For each place, its ops, the most frequent first. No line breaks before a count."""
    for place, heading in _PLACES.items():
        counts = Counter({op: at[place] for op, at in report.ops.items() if place in at})
        if counts:
            entries = [f"{printable(op)}\N{NO-BREAK SPACE}{n}" for op, n in counts.most_common()]
            wrapped = textwrap.fill(f"{heading}: {', '.join(entries)}", 100, subsequent_indent="  ")
            yield wrapped.replace("\N{NO-BREAK SPACE}", " ")


def _fault_lines(faults: Sequence[Fault]) -> Iterator[str]:
    """Faults that have one reason, and no inputs to show, are listed together."""
    alike: defaultdict[str, list[Fault]] = defaultdict(list)
    for fault in faults:
        alike[repr(fault) if fault.inputs else fault.reason].append(fault)
    for first, *others in alike.values():
        subject = ""
        if first.node:
            subject = f"node '{printable(first.node)}' ({printable(first.op or '')}): "
        yield f"\nfault: {subject}{first.reason}"
        for number, (type, origin) in enumerate(first.inputs):
            source = f" from {printable(origin)}" if origin else ""
            yield f"  input {number}: {type}{source}"
        if others:
            names = [f"'{other.node or ''}'" for other in others]
            yield f"  likewise {_first_few(names)}"


def _first_few(names: Sequence[str]) -> str:
    text = ", ".join(map(printable, names[:SHOWN_NODES]))
    if len(names) > SHOWN_NODES:
        text += f", and {len(names) - SHOWN_NODES} more"
    return text
