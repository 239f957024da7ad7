"""How a session describes its model."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...runtime.compounds import has_open_rank
from ...runtime.declaration import Declaration
from ...runtime.signature import ValueInfo

_TYPE_NAMES = {"float32": "float", "float64": "double", "float8_e8m0fnu": "float8e8m0"}


@dataclass(frozen=True)
class NodeArg:
    """An open size is its name in the model's file, or None if it has none there."""

    name: str
    type: str
    shape: list[int | str | None]

    @staticmethod
    def of(info: ValueInfo, declaration: Declaration) -> NodeArg:
        return NodeArg(info.name, type_name(info), _shape(info, declaration))


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


def type_name(info: ValueInfo) -> str:
    name = f"tensor({_TYPE_NAMES.get(info.element, info.element.replace('_', ''))})"
    if info.kind in ("map", "maps"):
        name = f"map({info.key_type},{name})"
    if info.kind in ("sequence", "maps"):
        name = f"seq({name})"
    return f"optional({name})" if info.optional else name


def _shape(info: ValueInfo, declaration: Declaration) -> list[int | str | None]:
    declared = declaration.size_names
    if has_open_rank(info):
        return list(declared.get(info.name, ()))
    if info.kind != "tensor":
        return []
    names = declared.get(info.name, info.shape)
    if len(names) != len(info.shape):
        names = [None] * len(info.shape)
    pairs = zip(info.shape, names, strict=True)
    return [size if isinstance(size, int) else name for size, name in pairs]
