"""Locations hold the names of the ONNX nodes that an op stands for."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    FusedLoc,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Operation

from ..errors import ModelError


class OpError(ModelError):
    """An error that one op is to blame for. `stepwell opt` reports the op's line."""

    def __init__(self, op: Operation, message: str) -> None:
        super().__init__(message)
        self.op = op

    def __reduce__(self) -> tuple[type[ModelError], tuple[str]]:
        return ModelError, (str(self),)


def invalid(op: Operation, reason: str) -> OpError:
    """What the verifier raises."""
    return OpError(op, f"'{op.name}': {reason}")


def locate(nodes: Iterable[str]) -> LocationAttr:
    names = [NameLoc(StringAttr(name), NoneAttr()) for name in dict.fromkeys(nodes)]
    if len(names) > 1:
        return FusedLoc(ArrayAttr(names), NoneAttr())
    return names[0] if names else UnknownLoc()


def nodes_of(*ops: Operation) -> list[str]:
    return [name for op in ops for name in _names(op.location)]


def describe_nodes(names: Sequence[str]) -> str:
    if not names:
        return "an op without a node"
    return f"{'node' if len(names) == 1 else 'nodes'} {', '.join(map(repr, names))}"


def _names(location: Attribute) -> list[str]:
    if isinstance(location, FusedLoc) and isinstance(location.locations, ArrayAttr):
        return [name for part in location.locations.data for name in _names(part)]
    return [location.desc.data] if isinstance(location, NameLoc) else []
