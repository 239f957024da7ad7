"""What a library's header says of the model's inputs and outputs. Their names stay text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ...runtime.artifact import Program
from ...runtime.compounds import Interface, has_open_rank, part_names
from ...runtime.signature import ValueInfo


def ports_comment(ports: Program | Interface) -> str:
    """Lines of a C comment, which no name may end, nest or continue."""
    lines = list[str]()
    for side, infos in ("input", ports.inputs), ("output", ports.outputs):
        for numbers, info in _numbered(infos):
            text = str(info).encode("unicode_escape").decode()
            text = re.sub(r"(?<=[*])(?=/)|(?<=/)(?=[*])|(?<=[?])(?=[?])", " ", text)
            lines.append(f" *   {side} {', '.join(map(str, numbers))}  {text}")
    return "\n".join(lines)


def key_arrays(library: str, ports: Program | Interface) -> str:
    """For each output that is a list of maps, a macro with the keys of its columns."""
    lines = list[str]()
    for numbers, info in _numbered(ports.outputs):
        if info.kind == "maps":
            keys = ", ".join(map(_literal, info.keys))
            lines.append(f"#define {library.upper()}_OUTPUT_{numbers[0]}_KEYS {{{keys}}}\n")
    return "".join(lines)


def _numbered(infos: Sequence[ValueInfo]) -> Iterator[tuple[range, ValueInfo]]:
    """Each with the numbers of its tensors."""
    first = 0
    for info in infos:
        count = 1 if has_open_rank(info) else len(part_names(info))
        yield range(first, first + count), info
        first += count


def _literal(key: int | str) -> str:
    if isinstance(key, int):
        return f"INT64_C({key})"
    characters = (bytes([byte]) for byte in key.encode())
    text = "".join(c.decode() if c.isalnum() else f"\\{ord(c):03o}" for c in characters)
    return f'"{text}"'
