"""A profile as a Chrome trace, and as one HTML page that needs no other file and no script."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from html import escape

from .machine import Peaks
from .profile import Profile, Row

COLOURS = {
    "contraction": "#3b6fb6",
    "winograd": "#7b4fb0",
    "attention": "#1f9688",
    "reduction": "#d98324",
    "map": "#5a9e3a",
    "routine": "#c8453c",
}
_OTHER_COLOUR = "#8a8f98"
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 1040px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; margin-bottom: 0; overflow-wrap: anywhere }
h2 { font-size: 1.1em; margin: 1.8em 0 .4em }
svg { width: 100%; height: auto } svg text { fill: currentColor; font-size: 12px }
svg .grid { stroke: #8884 } svg .roof { stroke: currentColor; stroke-width: 2; fill: none }
svg a :hover { stroke: currentColor; stroke-width: 2 }
table { border-collapse: collapse; width: 100%; font-size: 13px }
th, td { padding: 3px 8px; text-align: right; vertical-align: top; border-bottom: 1px solid #8883 }
th:nth-last-child(-n+2), td:nth-last-child(-n+2) { text-align: left }
td:nth-last-child(2) { white-space: nowrap } td:last-child { overflow-wrap: anywhere }
tr:target { background: #fc04 } small { opacity: .7 }
.remark { margin-top: 3px; padding-left: .6em; border-left: 3px solid #d98324 }
i { display: inline-block; width: .8em; height: .8em; border-radius: 2px; margin: 0 .35em 0 0 }
.key span { margin-right: 1.2em; white-space: nowrap }
"""
WIDTH = 1000


def chrome_trace(profile: Profile) -> str:
    """For Perfetto and chrome://tracing."""
    events = [
        {
            "name": event.row.label,
            "cat": event.row.kind,
            "ph": "X",
            "ts": event.start * 1e6,
            "dur": event.seconds * 1e6,
            "pid": 0,
            "tid": 0,
            "args": {
                "nodes": list(event.row.nodes),
                "sizes": event.row.sizes,
                "remarks": list(event.row.remarks),
            },
        }
        for event in profile.events
    ]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})


def html_page(profile: Profile, peaks: Peaks, title: str, machine: str) -> str:
    rows = sorted(profile.rows, key=lambda row: -row.seconds)
    places = {id(row): number for number, row in enumerate(rows)}
    kinds = dict.fromkeys(row.kind for row in rows)
    key = "".join(
        f"<span>{_swatch(kind)}{escape(kind)} "
        f"{profile.share(sum(row.seconds for row in rows if row.kind == kind)):.0%}</span>"
        for kind in kinds
    )
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{escape(title)}</title><style>{_STYLE}</style>
<h1>{escape(title)}</h1>
<p>{profile.seconds * 1e3:.4g} ms in {len(profile.events)} launches, on {escape(machine)}.
Measured peaks: {peaks.gflops:.0f} GFLOP/s, and {peaks.gigabytes:.0f} GB/s from memory.</p>
<p class="key">{key}</p>
<h2>Timeline</h2>
<svg viewBox="0 0 {WIDTH} 84" role="img">{"".join(_timeline(profile, places))}</svg>
<h2>Roofline</h2>
<svg viewBox="0 0 {WIDTH} 400" role="img">{"".join(_roofline(profile, peaks, rows))}</svg>
<p><small>A circle's area is its kernel's time. Data that stays in a cache can beat the slope.
Point at a kernel for its name, and click for its row.</small></p>
<h2>Kernels</h2>
<table><tr><th>ms<th>share<th>GFLOP/s<th>GB/s<th>calls<th>kind<th>nodes, sizes and remarks</tr>
{"".join(_table_row(profile, row, number) for number, row in enumerate(rows))}</table></html>
"""


def _colour(kind: str) -> str:
    return COLOURS.get(kind, _OTHER_COLOUR)


def _swatch(kind: str) -> str:
    return f'<i style="background:{_colour(kind)}"></i>'


def _linked(row: Row, number: int, shape: str) -> str:
    tip = escape(f"{row.label}\n{row.seconds * 1e3:.3g} ms, {row.rate(row.flops):.3g} GFLOP/s")
    return f'<a href="#k{number}"><title>{tip}</title><{shape} fill="{_colour(row.kind)}"/></a>'


def _timeline(profile: Profile, places: dict[int, int]) -> Iterator[str]:
    """The launches end to end, without the time that measuring them takes."""
    total = max(sum(event.seconds for event in profile.events), 1e-9)
    start = 0.0
    for event in profile.events:
        left = start / total * WIDTH
        width = event.seconds / total * WIDTH
        shape = f'rect x="{left:.2f}" y="4" width="{max(width - 0.6, width / 2):.2f}" height="52"'
        yield _linked(event.row, places[id(event.row)], shape)
        start += event.seconds
    for tick, anchor in enumerate(["start", "middle", "middle", "middle", "end"]):
        label = f"{total * 1e3 * tick / 4:.3g} ms"
        yield f'<text x="{WIDTH * tick / 4}" y="76" text-anchor="{anchor}">{label}</text>'


def _roofline(profile: Profile, peaks: Peaks, rows: list[Row]) -> Iterator[str]:
    points = [
        (row.flops / row.bytes, row.rate(row.flops), number, row)
        for number, row in enumerate(rows)
        if row.flops and row.bytes
    ]
    ridge = peaks.gflops / peaks.gigabytes
    across = _decades([ridge / 4, ridge * 4, *(point[0] for point in points)])
    up = _decades([peaks.gflops / 20, peaks.gflops * 1.5, *(point[1] for point in points)])

    def x(value: float) -> float:
        return 60 + (WIDTH - 90) * (math.log10(value) - across[0]) / (len(across) - 1)

    def y(value: float) -> float:
        return 355 - 340 * (math.log10(value) - up[0]) / (len(up) - 1)

    for value in (10.0**power for power in across):
        yield f'<path class="grid" d="M{x(value):.1f} 15V355"/>'
        yield f'<text x="{x(value):.1f}" y="372" text-anchor="middle">{value:g}</text>'
    for value in (10.0**power for power in up):
        yield f'<path class="grid" d="M60 {y(value):.1f}H{WIDTH - 30}"/>'
        yield f'<text x="54" y="{y(value) + 4:.1f}" text-anchor="end">{value:g}</text>'
    yield f'<text x="{WIDTH / 2}" y="394" text-anchor="middle">operations per byte</text>'
    yield '<text transform="translate(12 185) rotate(-90)" text-anchor="middle">GFLOP/s</text>'
    foot = max(10.0 ** across[0], 10.0 ** up[0] / peaks.gigabytes)
    slope = f"M{x(foot):.1f} {y(foot * peaks.gigabytes):.1f}L{x(ridge):.1f} {y(peaks.gflops):.1f}"
    yield f'<path class="roof" d="{slope}H{WIDTH - 30}"/>'
    for intensity, rate, number, row in points:
        radius = max(2.5, 40 * math.sqrt(profile.share(row.seconds)))
        shape = (
            f'circle cx="{x(intensity):.1f}" cy="{y(rate):.1f}" r="{radius:.1f}" fill-opacity=".6"'
        )
        yield _linked(row, number, shape)


def _decades(values: list[float]) -> range:
    """The powers of ten that enclose the values."""
    return range(math.floor(math.log10(min(values))), math.ceil(math.log10(max(values))) + 1)


def _table_row(profile: Profile, row: Row, number: int) -> str:
    numbers = [f"{row.seconds * 1e3:.3f}", f"{profile.share(row.seconds):.1%}"]
    numbers += [f"{row.rate(row.flops):.1f}", f"{row.rate(row.bytes):.1f}", str(row.calls)]
    names = f"{escape(', '.join(row.nodes) or row.label)}<br><small>{escape(row.sizes)}</small>"
    for remark in row.remarks:
        names += f'<div class="remark">{escape(remark)}</div>'
    cells = [*numbers, _swatch(row.kind) + escape(row.kind), names]
    return f'<tr id="k{number}">{"".join(f"<td>{cell}" for cell in cells)}</tr>\n'
