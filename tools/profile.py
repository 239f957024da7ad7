"""Time each kernel of a model, against the peaks of this machine."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from . import options, session
from .table import format_table, printable

if TYPE_CHECKING:
    from ..instruments.machine import Peaks
    from ..instruments.profile import Profile, Row

# Of a remark in the table, whose readers may have long names.
MAX_REMARK_LENGTH = 400


def add_arguments(parser: argparse.ArgumentParser) -> None:
    session.add_arguments(parser)
    parser.add_argument(
        "--top",
        type=options.positive(int),
        default=20,
        metavar="N",
        help="rows to show (default: 20)",
    )
    parser.add_argument(
        "--seconds", type=options.positive(float), default=1.0, help="to run for (default: 1)"
    )
    parser.add_argument(
        "--html", metavar="FILE", help="write a page with a timeline and a roofline"
    )
    parser.set_defaults(remarks=True)
    parser.add_argument("--chrome-trace", metavar="FILE", help="write a trace for Perfetto")


def run(arguments: argparse.Namespace) -> None:
    from ..instruments import reports
    from ..instruments.machine import measure_peaks, processor_name
    from ..instruments.profile import profile
    from ..passes.remarks import collecting_remarks
    from ..runtime.cuda.driver import device
    from ..runtime.model import require_compiled, thread_count

    for path in arguments.html, arguments.chrome_trace:
        options.refuse_to_overwrite(arguments.model, path)
    threads = thread_count(arguments.threads)
    with collecting_remarks() as remarks:
        model = session.open_model(arguments)
        feeds = session.gather_inputs(arguments, model.inputs)
        result = profile(model, feeds, arguments.seconds)
    result.add_remarks(remarks)
    on_gpu = bool(require_compiled(model.variant_for(feeds)).artifact.program.chip)
    peaks = measure_peaks("cuda" if on_gpu else "cpu", threads, arguments.device)
    if on_gpu:
        machine = device(arguments.device).name
    else:
        machine = f"{threads} of the cores of {processor_name()}"
    _print_kernels(result, peaks, arguments.top)
    print(f"total: {result.seconds * 1e3:.4g} ms in {len(result.events)} launches, on {machine}")
    print(f"measured peaks: {peaks.gflops:.0f} GFLOP/s, and {peaks.gigabytes:.0f} GB/s from memory")
    if arguments.chrome_trace:
        options.write_text(reports.chrome_trace(result), arguments.chrome_trace)
    if arguments.html:
        title = f"Profile of {Path(arguments.model).name}"
        options.write_text(reports.html_page(result, peaks, title, machine), arguments.html)


def _print_kernels(result: Profile, peaks: Peaks, top: int) -> None:
    """The slowest kernels first, each slow one with its remarks."""
    rows = sorted(result.rows, key=lambda row: -row.seconds)
    header = ["ms", "share", "GFLOP/s", "of peak", "GB/s", "of peak", "kind", "nodes"]
    cells = [_cells(row, result, peaks) for row in rows[:top]]
    heading, *table = format_table(header, cells, ">>>>>><<").split("\n")
    print(heading)
    for row, line in zip(rows, table, strict=False):
        print(line)
        for remark in row.remarks:
            print(f"    {printable(remark, MAX_REMARK_LENGTH)}")
    if rest := rows[top:]:
        print(f"and {len(rest)} more, with {result.share(sum(row.seconds for row in rest)):.1%}")
    for row in rows:
        if row.plain_tiles:
            print(
                f"{printable(row.label, 50)}: {row.plain_tiles} tiles took plain sums, since their "
                "inputs are uneven or their weights look designed"
            )


def _cells(row: Row, result: Profile, peaks: Peaks) -> list[str]:
    kind = row.kind
    if row.calls > 1:
        kind += f" x{row.calls}"
    nodes = printable(row.label, 50)
    if len(row.nodes) > 1:
        nodes += f" +{len(row.nodes) - 1}"
    return [
        f"{row.seconds * 1e3:.3f}",
        f"{result.share(row.seconds):.1%}",
        f"{row.rate(row.flops):.1f}",
        f"{row.rate(row.flops) / peaks.gflops:.0%}",
        f"{row.rate(row.bytes):.1f}",
        f"{row.rate(row.bytes) / peaks.gigabytes:.0%}",
        kind,
        nodes,
    ]
