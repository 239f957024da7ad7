"""Checks of attributes that many families share."""

from __future__ import annotations

from collections.abc import Collection

from ..dtypes import DType
from ..errors import ModelError
from ..frontend import tensors


def element_type(code: int) -> DType:
    """The type that an attribute such as `to` names."""
    return tensors.element_type(code, "the result")


def element_type_or(code: int | None, default: DType) -> DType:
    """The type that an attribute names, or `default` if that is left out or 0."""
    return element_type(code) if code else default


def one_of(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse an attribute that has none of the values it may have."""
    if value not in choices:
        raise ModelError(f"{name} is {value!r}, not one of {', '.join(map(str, choices))}")
