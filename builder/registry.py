"""The table from an op's domain and type to its definition."""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Callable
from typing import Any, TypeVar

Definition = Callable[..., Any]
D = TypeVar("D", bound=Definition)

Key = tuple[str, str]

USERS_DEFINITIONS: dict[Key, Definition] = {}
# Importing `ops` fills this.
BUILT_IN_DEFINITIONS: dict[Key, Definition] = {}
DEFINITIONS = ChainMap(USERS_DEFINITIONS, BUILT_IN_DEFINITIONS)
TAKE_STRINGS_AND_MAPS: set[Definition] = set()


def op(domain: str, op_type: str) -> Callable[[D], D]:
    """Define an op. The default domain is `""`.

    The function takes a builder, then the node's inputs as tensors (None where one is left out),
    then its attributes as keywords. It returns a tensor, or one for each output.

        @stepwell.op("com.acme", "Swish")
        def swish(b, x, *, beta=1.0):
            return x * b.sigmoid(beta * x)
    """
    return _registering(USERS_DEFINITIONS, domain, op_type)


def built_in(domain: str, op_type: str) -> Callable[[D], D]:
    """Like `op`, for the definitions that a user's take the place of."""
    return _registering(BUILT_IN_DEFINITIONS, domain, op_type)


def _registering(table: dict[Key, Definition], domain: str, op_type: str) -> Callable[[D], D]:
    def register(definition: D) -> D:
        table["" if domain == "ai.onnx" else domain, op_type] = definition
        return definition

    return register


def users_file(key: Key) -> str | None:
    """The file that defines an op, unless the op is built in."""
    if key not in USERS_DEFINITIONS:
        return None
    code = getattr(inspect.unwrap(USERS_DEFINITIONS[key]), "__code__", None)
    return code.co_filename if code else repr(USERS_DEFINITIONS[key])


def taking_strings_and_maps(definition: D) -> D:
    """Mark a definition that gets such inputs as they are. Others are refused for it."""
    TAKE_STRINGS_AND_MAPS.add(definition)
    return definition
