"""Values that are no plain tensors, and the parts that carry them through control flow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeAlias

from xdsl.ir import Attribute

from ..dialects.sym.size import Size
from .tensor import Tensor

Part: TypeAlias = "Tensor | Size"


class Compound:
    """A value that is no tensor, such as a sequence. It passes through control flow as parts."""

    @property
    def type(self) -> Attribute:
        raise NotImplementedError

    def parts(self) -> list[Part]:
        raise NotImplementedError

    def with_parts(self, parts: Iterator[Part]) -> Self:
        """A value of the same form, made of the next of these parts."""
        raise NotImplementedError

    def admit(self, other: Any) -> Any:
        """What meets this value on another path, as a value of this kind if it can be one."""
        return other

    def widened(self, other: Any) -> Compound:
        """This value in a form that `other` also fits; itself if it has that form already."""
        raise NotImplementedError


def flatten(values: Sequence[Any]) -> list[Part]:
    parts: list[Part] = []
    for value in values:
        if isinstance(value, Compound):
            parts += value.parts()
        else:
            parts.append(value)
    return parts


def unflatten(forms: Sequence[Any], parts: Sequence[Part]) -> list[Any]:
    rest = iter(parts)
    return [form.with_parts(rest) if isinstance(form, Compound) else next(rest) for form in forms]
