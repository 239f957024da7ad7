"""Turns a graph's declared inputs into types, with a symbol for each size that may vary."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from onnx import GraphProto, TensorProto, TensorShapeProto, TypeProto, ValueInfoProto

from .. import dtypes
from ..dialects.onnx.types import (
    MapInfo,
    MapType,
    OptionalType,
    SequenceType,
    StringsType,
    tensor_or_strings,
)
from ..dialects.sym.size import Size, symbol
from ..dialects.sym.types import TensorType
from ..dialects.syntax import format_list
from ..errors import InputError, ModelError
from ..runtime.declaration import Axis
from .bindings import Bindings
from .tensors import element_or_string

Dims = Mapping[str, int]
Shapes = Mapping[str, Sequence[int]]
PlainType = TensorType | StringsType | SequenceType

# Words of the size syntax, and the names that passes give to their own symbols.
_RESERVED = re.compile(r"min|max|mod|broadcast|inf|nan|true|false|[a-z]\d+")


class UnrankedError(ModelError):
    """The file does not say how many axes an input has."""


def describe_declared(value: ValueInfoProto) -> str:
    """What the file says of a value, which may be nothing."""
    if (entry := map_in(value.type)) is not None:
        keys = TensorProto.DataType.Name(entry.key_type).lower()
        values = describe_declared(ValueInfoProto(type=entry.value_type)).partition("[")[0]
        kind = "map" if value.type.HasField("map_type") else "maps[?]"
        return f"{kind} from {keys} to {values}"
    tensor = innermost_tensor(value.type)
    if tensor.elem_type not in TensorProto.DataType.values() or not tensor.elem_type:
        return "unknown"
    dtype = dtypes.BY_ONNX_CODE.get(tensor.elem_type)
    name = dtype.numpy_name if dtype else TensorProto.DataType.Name(tensor.elem_type).lower()
    if not tensor.HasField("shape"):
        return f"{name}[...]"
    return name + _format_sizes([_declared(dim) for dim in tensor.shape.dim])


def _format_sizes(sizes: Sequence[int | str | None]) -> str:
    return format_list("?" if size is None else size for size in sizes)


class InputTypes:
    """The types of the `inputs` that a call must give, with the user's `dims` and `shapes` applied.

    Axes with the same name share a symbol, or the size that `shapes` gives one of them. In the
    general variant they do not.
    """

    def __init__(self, graph: GraphProto, dims: Dims, shapes: Shapes, bindings: Bindings) -> None:
        stored = {tensor.name for tensor in graph.initializer}
        stored |= {tensor.values.name for tensor in graph.sparse_initializer}
        stored -= bindings.replaced
        self.inputs = inputs = [value for value in graph.input if value.name not in stored]
        params = [dim.dim_param for v in inputs for dim in innermost_tensor(v.type).shape.dim]
        _require_known("input", shapes, [value.name for value in inputs])
        _require_known("dimension", dims, list(dict.fromkeys(filter(None, params))))
        self._dims = {name: _whole(size, f"dimension '{name}'") for name, size in dims.items()}
        self._shapes = {name: _whole_shape(shape, name) for name, shape in shapes.items()}
        self._bindings = bindings
        self._taken: set[str] = set()
        self._sizes: dict[str, Size] = dict(self._dims)
        for value in inputs:
            self._check_shape(value)
        self.shared_axes: list[list[Axis]] = []
        if not bindings.general:
            self._share_names()

    def type_of(self, value: ValueInfoProto) -> PlainType | OptionalType | MapType:
        if value.type.HasField("map_type"):
            return _map_type(value.type.map_type, f"input '{value.name}'")
        if value.type.HasField("optional_type"):
            return OptionalType(self._plain_type(value, value.type.optional_type.elem_type))
        return self._plain_type(value, value.type)

    def _plain_type(self, value: ValueInfoProto, proto: TypeProto) -> PlainType:
        what = f"input '{value.name}'"
        tensor = innermost_tensor(proto)
        declared = declared_type(proto, what, self._dims)
        dtype = declared.dtype
        chosen = {**self._bindings.outlines, **self._shapes}
        if isinstance(declared, SequenceType):
            return SequenceType.of(chosen.get(value.name, declared.shape), dtype)
        sizes = chosen.get(value.name)
        if sizes is None:
            if not tensor.HasField("shape"):
                raise UnrankedError(
                    f"{what} has no declared rank; give its shape with --shape or shapes="
                )
            sizes = list(map(_declared, tensor.shape.dim))
        axes = enumerate(sizes)
        return tensor_or_strings((self._size(size, f"{value.name}_{n}") for n, size in axes), dtype)

    def _check_shape(self, value: ValueInfoProto) -> None:
        """Check the user's shape. An input that is declared a scalar, or rankless, may get any."""
        shape = self._shapes.get(value.name)
        declared = [_declared(dim) for dim in innermost_tensor(value.type).shape.dim]
        if shape is None or not declared:
            return
        wanted = [
            self._dims.get(size, size) if isinstance(size, str) else size for size in declared
        ]
        pairs = zip(wanted, shape, strict=False)
        has_other_size = any(isinstance(size, int) and size != given for size, given in pairs)
        if len(shape) != len(wanted) or has_other_size:
            shown = _format_sizes(wanted)
            raise InputError(f"shape {list(shape)} does not fit input '{value.name}': {shown}")

    def _share_names(self) -> None:
        """Notes the axes that are taken to be equal. Shapes that disagree fix no other axis."""
        for name, axes in self._named_axes().items():
            given = [axis for axis in axes if axis[0] in self._shapes]
            shared = [axis for axis in axes if axis[0] not in self._shapes]
            sizes = {self._shapes[input][number] for input, number in given}
            if len(sizes) == 1:
                self._sizes[name] = sizes.pop()
                shared.insert(0, given[0])
            if len(shared) > 1:
                self.shared_axes.append(shared)

    def _named_axes(self) -> dict[str, list[Axis]]:
        """The axes of tensors, for each name that `dims` leaves open."""
        named: dict[str, list[Axis]] = {}
        for value in self.inputs:
            type = without_optional(value.type)
            for number, name in enumerate(map(_declared, type.tensor_type.shape.dim)):
                if isinstance(name, str) and name not in self._dims:
                    named.setdefault(name, []).append((value.name, number))
        return named

    def _size(self, declared: int | str | None, fallback: str) -> Size:
        if isinstance(declared, int):
            return declared
        if declared is None:
            return symbol(self._new_symbol(fallback))
        if declared not in self._sizes:
            self._sizes[declared] = symbol(self._new_symbol(declared))
        elif self._bindings.general and declared not in self._dims:
            return symbol(self._new_symbol(fallback))
        return self._sizes[declared]

    def _new_symbol(self, wish: str) -> str:
        name = re.sub(r"\W+", "_", wish, flags=re.ASCII).strip("_")
        if not name[:1].isalpha():
            name = f"size_{name}"
        while name in self._taken or _RESERVED.fullmatch(name):
            name += "_"
        self._taken.add(name)
        return name


def declared_type(proto: TypeProto, what: str, fixed: Dims) -> PlainType:
    """A type without symbols. Sizes that are open are 0 in a tensor, and may vary in a sequence."""
    is_sequence = proto.HasField("sequence_type")
    item = proto.sequence_type.elem_type if is_sequence else proto
    if not item.HasField("tensor_type"):
        raise ModelError(
            f"{what} must be a tensor, a sequence of tensors, an optional of either, or a map"
        )
    tensor = innermost_tensor(proto)
    dtype = element_or_string(tensor.elem_type, what)
    sizes = [fixed.get(n) if isinstance(n, str) else n for n in map(_declared, tensor.shape.dim)]
    if is_sequence:
        return SequenceType.of(sizes if tensor.HasField("shape") else None, dtype)
    return tensor_or_strings([size or 0 for size in sizes], dtype)


def require_input_type(proto: TypeProto, what: str) -> None:
    """Refuse a type that no input of a compiled model may have."""
    if proto.HasField("map_type"):
        _map_type(proto.map_type, what)
    elif innermost_tensor(proto).elem_type or map_in(proto) is not None:
        declared_type(without_optional(proto), what, {})


def _map_type(proto: TypeProto.Map, what: str) -> MapType:
    keys = element_or_string(proto.key_type, f"a key of {what}")
    if keys not in (dtypes.string, dtypes.i64) or not proto.value_type.HasField("tensor_type"):
        raise ModelError(f"{what} must be a map from string or int64, to numbers or strings")
    return MapType(MapInfo(keys, element_or_string(proto.value_type.tensor_type.elem_type, what)))


def map_in(proto: TypeProto) -> TypeProto.Map | None:
    """The type of a map, or of the maps in a sequence."""
    item = proto.sequence_type.elem_type if proto.HasField("sequence_type") else proto
    return item.map_type if item.HasField("map_type") else None


def without_optional(proto: TypeProto) -> TypeProto:
    return proto.optional_type.elem_type if proto.HasField("optional_type") else proto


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
