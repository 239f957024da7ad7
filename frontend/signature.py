"""Turns a graph's declared inputs into types, with a symbol for each size that may vary."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from onnx import TensorProto, TensorShapeProto, TypeProto, ValueInfoProto

from .. import dtypes
from ..dialects.onnx.types import OptionalType, SequenceType
from ..dialects.sym.size import Size, symbol
from ..dialects.sym.types import TensorType
from ..errors import InputError, ModelError
from .tensors import element_type

Dims = Mapping[str, int]
Shapes = Mapping[str, Sequence[int]]

# Words of the size syntax, and the names that passes give to their own symbols.
_RESERVED = re.compile(r"min|max|mod|broadcast|inf|nan|true|false|[a-z]\d+")


class UnrankedError(ModelError):
    """The file does not say how many axes an input has."""


def describe_declared(value: ValueInfoProto) -> str:
    """What the file says of a value, which may be nothing."""
    tensor = innermost_tensor(value.type)
    if tensor.elem_type not in TensorProto.DataType.values() or not tensor.elem_type:
        return "unknown"
    dtype = dtypes.BY_ONNX_CODE.get(tensor.elem_type)
    name = dtype.numpy_name if dtype else TensorProto.DataType.Name(tensor.elem_type).lower()
    sizes = ("?" if (size := _declared(dim)) is None else str(size) for dim in tensor.shape.dim)
    return f"{name}[{', '.join(sizes) if tensor.HasField('shape') else '...'}]"


class InputTypes:
    """Applies the user's `dims` and `shapes`. Axes with the same `dim_param` share a symbol."""

    def __init__(self, inputs: Sequence[ValueInfoProto], dims: Dims, shapes: Shapes) -> None:
        names = [value.name for value in inputs]
        params = [dim.dim_param for v in inputs for dim in innermost_tensor(v.type).shape.dim]
        _require_known("input", shapes, names)
        _require_known("dimension", dims, list(dict.fromkeys(filter(None, params))))
        self._fixed = {name: _whole(size, f"dimension '{name}'") for name, size in dims.items()}
        self._shapes = {name: _whole_shape(shape, name) for name, shape in shapes.items()}
        self._symbols: dict[str, str] = {}
        self._taken: set[str] = set()
        for value in inputs:
            self._fix_sizes(value)

    def type_of(self, value: ValueInfoProto) -> TensorType | SequenceType | OptionalType:
        if value.type.HasField("optional_type"):
            return OptionalType(self._plain_type(value, value.type.optional_type.elem_type))
        return self._plain_type(value, value.type)

    def _plain_type(self, value: ValueInfoProto, proto: TypeProto) -> TensorType | SequenceType:
        what, tensor = f"input '{value.name}'", innermost_tensor(proto)
        outline = declared_type(proto, what, self._fixed)
        dtype = outline.dtype
        if isinstance(outline, SequenceType):
            return SequenceType.of(self._shapes.get(value.name, outline.shape), dtype)
        if value.name in self._shapes:
            return TensorType.of(self._shapes[value.name], dtype)
        if not tensor.HasField("shape"):
            raise UnrankedError(
                f"{what} has no declared rank; give its shape with --shape or shapes="
            )
        axes = enumerate(tensor.shape.dim)
        return TensorType.of([self._size(dim, f"{value.name}_{n}") for n, dim in axes], dtype)

    def _fix_sizes(self, value: ValueInfoProto) -> None:
        tensor, shape = innermost_tensor(value.type), self._shapes.get(value.name)
        if shape is None or not tensor.HasField("shape"):
            return
        declared = [_declared(dim) for dim in tensor.shape.dim]
        wanted = [
            self._fixed.get(size, size) if isinstance(size, str) else size for size in declared
        ]
        if len(shape) != len(wanted) or any(
            isinstance(size, int) and size != given
            for size, given in zip(wanted, shape, strict=True)
        ):
            shown = ", ".join("?" if size is None else str(size) for size in wanted)
            raise InputError(f"shape {list(shape)} does not fit input '{value.name}': [{shown}]")
        self._fixed |= {s: n for s, n in zip(declared, shape, strict=True) if isinstance(s, str)}

    def _size(self, dim: TensorShapeProto.Dimension, fallback: str) -> Size:
        size = _declared(dim)
        if size is None:
            return symbol(self._new_symbol(fallback))
        if isinstance(size, int):
            return size
        if size in self._fixed:
            return self._fixed[size]
        if size not in self._symbols:
            self._symbols[size] = self._new_symbol(size)
        return symbol(self._symbols[size])

    def _new_symbol(self, wish: str) -> str:
        name = re.sub(r"\W+", "_", wish, flags=re.ASCII).strip("_")
        name = name if name[:1].isalpha() else f"size_{name}"
        while name in self._taken or _RESERVED.fullmatch(name):
            name += "_"
        self._taken.add(name)
        return name


def declared_type(proto: TypeProto, what: str, fixed: Dims) -> TensorType | SequenceType:
    """A type without symbols. Sizes that are open are 0 in a tensor, and may vary in a sequence."""
    is_sequence = proto.HasField("sequence_type")
    if not (proto.sequence_type.elem_type if is_sequence else proto).HasField("tensor_type"):
        raise ModelError(
            f"{what} must be a tensor, a sequence of tensors, or an optional of either"
        )
    tensor = innermost_tensor(proto)
    dtype = element_type(tensor.elem_type, what)
    sizes = [fixed.get(n) if isinstance(n, str) else n for n in map(_declared, tensor.shape.dim)]
    if is_sequence:
        return SequenceType.of(sizes if tensor.HasField("shape") else None, dtype)
    return TensorType.of([size or 0 for size in sizes], dtype)


def innermost_tensor(proto: TypeProto) -> TypeProto.Tensor:
    """The type of a tensor, or of the tensors in a sequence or an optional."""
    if proto.HasField("optional_type"):
        return innermost_tensor(proto.optional_type.elem_type)
    if proto.HasField("sequence_type"):
        return innermost_tensor(proto.sequence_type.elem_type)
    return proto.tensor_type


def _declared(dim: TensorShapeProto.Dimension) -> int | str | None:
    """A fixed size, a shared name, or None for a size that is simply unknown."""
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return None if dim.dim_param in ("", "?", "*", "-1", "None") else dim.dim_param


def _require_known(kind: str, given: Mapping[str, object], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            listed = ", ".join(f"'{other}'" for other in known) or "none"
            raise InputError(f"the model has no {kind} named '{name}'; it has {listed}")


def _whole(size: object, what: str) -> int:
    index = getattr(size, "__index__", None)
    if index is None or index() < 0:
        raise InputError(f"{what} must be a whole number of at least 0, not {size!r}")
    return index()


def _whole_shape(shape: Sequence[int], name: str) -> tuple[int, ...]:
    if isinstance(shape, str) or not hasattr(shape, "__iter__"):
        raise InputError(f"the shape of input '{name}' must be a list of sizes, not {shape!r}")
    return tuple(_whole(size, f"each size of input '{name}'") for size in shape)
