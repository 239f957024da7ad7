"""Turns a launch and its arguments into what a user can read: sizes, operations and bytes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from xdsl.context import Context
from xdsl.parser import Parser

from ..dialects.sym.size import Size, as_int, substitute
from ..dialects.sym.size_syntax import parse_size
from ..runtime.artifact import UNKNOWN_KIND, Launch, Program


@lru_cache(maxsize=4096)
def _formula(text: str) -> Size:
    return parse_size(Parser(Context(), text))


@dataclass(frozen=True)
class Work:
    """`sizes` is like `float32[2, 3] -> float32[2]`. Nothing is known of IR that came as loops."""

    kind: str = UNKNOWN_KIND
    sizes: str = ""
    flops: int = 0
    bytes: int = 0


def work_of(program: Program, launch: Launch, arguments: Sequence[int]) -> Work:
    if (kernel := program.kernels.get(launch.kernel)) is None:
        return Work()
    values: dict[str, Size] = dict(zip(kernel.parameters[::-1], arguments[::-1], strict=False))

    def evaluate(text: str) -> int:
        return as_int(substitute(_formula(text), values))

    def describe(buffers: Sequence[Sequence[str]]) -> str:
        return ", ".join(f"{dtype}{list(map(evaluate, shape))}" for dtype, *shape in buffers)

    sizes = f"{describe(kernel.reads)} -> {describe(kernel.writes)}".strip()
    return Work(kernel.kind, sizes, evaluate(kernel.flops), evaluate(kernel.bytes))
