"""`--verify-diagnostics`: matches errors against comments, as `mlir-opt` does.

    %y = onnx.Add(%x)  // expected-error {{the number of inputs}}

`@+N`, `@-N`, `@below` and `@above` after `expected-error` point to another line.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from ..dialects.text import Source, SourceError
from ..errors import Error, InternalError

_EXPECTATION = re.compile(r"//\s*expected-error\s*(?:@([+-]\d+|below|above))?\s*\{\{(.*)\}\}")


def verify_diagnostics(source: Source, transform: Callable[[Source], str]) -> str:
    """Returns the transformed text, or nothing where the expected error came instead."""
    expected = list(_expectations(source))
    result = ""
    try:
        result = transform(source)
    except InternalError:
        raise
    except Error as error:
        if isinstance(error, SourceError):
            line = error.line
            reason = error.reason
        else:
            line = 0  # it may match an expectation on any line
            reason = str(error)
        matched = [(at, text) for at, text in expected if text in reason and line in (at, 0)]
        if not matched:
            raise Error(f"unexpected error: {error}") from None
        expected = [item for item in expected if item not in matched]
    for line, text in expected:
        raise Error(f'{source.name}:{line}: expected error "{text}" was not produced')
    return result


def _expectations(source: Source) -> Iterator[tuple[int, str]]:
    lines = source.text.split("\n")
    for number, line in enumerate(lines):
        if match := _EXPECTATION.search(line):
            target = number
            step = {"below": 1, "above": -1}.get(match[1] or "")
            if step is None:
                target += int(match[1] or 0)
            while step and 0 <= target < len(lines) and _EXPECTATION.search(lines[target]):
                target += step
            yield source.first_line + target, match[2]
        elif re.search(r"//\s*expected-error\b", line):
            raise source.error_at(
                len("\n".join(lines[:number])) + 1, "expected-error needs {{text}}"
            )
