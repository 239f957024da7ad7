"""Checks a node against the signature of its definition, a custom op's only schema."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from ..builder.registry import Definition
from ..builder.tensor import Tensor
from ..errors import ModelError

# The annotations that are checked. Each may also be a `Sequence[...]`, and have `| None`.
_TYPES: dict[str, Any] = {"int": int, "float": int | float, "str": str, "Tensor": Tensor}

_signature = cache(inspect.signature)


def check_arguments(
    definition: Definition, inputs: Sequence[Any], attributes: Mapping[str, Any], types: bool
) -> None:
    signature = _signature(definition)
    try:
        bound = signature.bind(None, *inputs, **attributes)
    except TypeError as error:
        raise ModelError(f"the op's definition does not fit this node: {error}") from None
    if not types:
        return
    for name, value in bound.arguments.items():
        parameter = signature.parameters[name]
        wanted = str(getattr(parameter.annotation, "__name__", parameter.annotation))
        is_rest = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if not is_rest and not _fits(value, wanted):
            raise ModelError(f"'{name}' must be {wanted.removesuffix(' | None')}, not {value!r}")


def call_checked(
    definition: Definition, builder: object, inputs: Sequence[Any], attributes: Mapping[str, Any]
) -> Any:
    """Check the arguments and call, for a custom op that hands its attributes on to another."""
    check_arguments(definition, inputs, attributes, types=True)
    return definition(builder, *inputs, **attributes)


def _fits(value: Any, wanted: str) -> bool:
    if wanted.endswith(" | None"):
        return value is None or _fits(value, wanted.removesuffix(" | None"))
    if wanted.startswith("Sequence["):
        item = wanted.removeprefix("Sequence[").removesuffix("]")
        return isinstance(value, list | tuple) and all(_fits(x, item) for x in value)
    return isinstance(value, _TYPES.get(wanted, object))
