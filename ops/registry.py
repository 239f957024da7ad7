"""The table from an op's domain and type to its definition."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

Definition = Callable[..., Any]
D = TypeVar("D", bound=Definition)

DEFINITIONS: dict[tuple[str, str], Definition] = {}


def op(domain: str, op_type: str) -> Callable[[D], D]:
    """Define an op. The default domain is `""`.

    The function takes a builder, then the node's inputs as tensors (None where one is left out),
    then its attributes as keywords. It returns a tensor, or one for each output.

        @stepwell.op("com.acme", "Swish")
        def swish(b, x, *, beta=1.0):
            return x * b.sigmoid(beta * x)
    """

    def register(definition: D) -> D:
        DEFINITIONS["" if domain == "ai.onnx" else domain, op_type] = definition
        return definition

    return register


def users_file(key: tuple[str, str]) -> str | None:
    """The file that defines an op, unless the op is built in."""
    definition = DEFINITIONS.get(key)
    module = getattr(definition, "__module__", None) or ""
    if definition is None or module.startswith(f"{__package__}."):
        return None
    code = getattr(inspect.unwrap(definition), "__code__", None)
    return code.co_filename if code else repr(definition)
