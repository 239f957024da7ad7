"""The text of `opt --list-passes`."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from xdsl.passes import ModulePass

from ..driver.pipelines import PIPELINES, UNPIPED_PASSES, all_targets, piped_passes
from ..driver.registry import PLUGINS, find_target


def list_passes(target_name: str) -> str:
    """The pipelines are those of the target, with the options that it gives its passes."""
    target = find_target(target_name)
    groups: dict[str, Iterable[ModulePass | type[ModulePass]]] = {}
    for name, stages in PIPELINES.items():
        groups[f"{name} runs:"] = [one for stage in stages for one in target.pipeline(stage)]
    listed = {one.name for one in piped_passes([target])} | PLUGINS.passes.keys()
    for other in all_targets():
        passes = [one for one in piped_passes([other]) if one.name not in listed]
        groups[f"only for {other.name}:"] = passes
        listed.update(one.name for one in passes)
    groups["in no pipeline:"] = UNPIPED_PASSES
    groups["from plugins:"] = PLUGINS.passes.values()

    lines: list[str] = []
    for heading, passes in groups.items():
        if passes:
            lines.append(heading)
        for one in passes:
            lines.append(f"  {one.name:24}{one.__doc__}")
            for field in dataclasses.fields(one):
                value = getattr(one, field.name, "...")
                lines.append(f"{'':28}option {field.name}={str(value).lower()}")
    return "\n".join(lines) + "\n"
