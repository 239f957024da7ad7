"""Maps while compiling. They are only ever a model's inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from ..dialects.onnx.types import MapInfo, MapsInfo, MapsType, MapType
from ..errors import ModelError
from .parts import Compound, Part, flatten, unflatten
from .strings import Strings
from .tensor import Tensor


@dataclass(frozen=True, eq=False, repr=False)
class Map(Compound):
    """Two vectors of one length, in no order."""

    keys: Tensor | Strings
    values: Tensor | Strings

    @property
    def type(self) -> MapType:
        return MapType(MapInfo(self.keys.dtype, self.values.dtype))

    def widened(self, other: Any) -> Compound:
        if not isinstance(other, Map) or other.type != self.type:
            raise ModelError(f"a value is {self} on one path, and {other} on another")
        return self

    def parts(self) -> list[Part]:
        return flatten([self.keys, self.values])

    def with_parts(self, parts: Iterator[Any]) -> Self:
        keys, values = unflatten([self.keys, self.values], [next(parts) for _ in self.parts()])
        return replace(self, keys=keys, values=values)

    def __repr__(self) -> str:
        return f"map from {self.keys.dtype.numpy_name} to {self.values.dtype.numpy_name}"


@dataclass(frozen=True, eq=False, repr=False)
class Maps(Compound):
    """A map for each row of `values`, with a key for each column."""

    keys: tuple[int | str, ...]
    values: Tensor

    @property
    def type(self) -> MapsType:
        return MapsType(MapsInfo(self.values.shape[0], self.keys))

    def widened(self, other: Any) -> Compound:
        if not isinstance(other, Maps) or other.keys != self.keys:
            raise ModelError(f"a value is {self} on one path, and has other keys on another")
        return self

    def parts(self) -> list[Part]:
        return [self.values]

    def with_parts(self, parts: Iterator[Any]) -> Self:
        return replace(self, values=next(parts))

    def __repr__(self) -> str:
        keys = "string" if isinstance(self.keys[0], str) else "int64"
        return f"maps[{self.values.shape[0]}] from {keys} to float32"
