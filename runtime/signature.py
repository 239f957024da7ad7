"""A model's inputs and outputs, and the check of a call against them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from ..errors import InputError, suggestion

T = TypeVar("T")

# A sequence's table has a row for each item: its offset, its rank, and its sizes.
MAX_ITEM_RANK = 8
ROW_LENGTH = 2 + MAX_ITEM_RANK
ANY_RANK = ("...",)
# Of an output whose type is not known until the first call.
UNKNOWN_DTYPE = np.dtype(np.void)
# NumPy's kinds of type for objects, text and bytes.
_TEXT_KINDS = "OUTS"
# NumPy's flags for an array that is C-contiguous and aligned.
_PLAIN = 0x101
GENERAL_ADVICE = (
    "If they may differ, compile the .onnx file with `stepwell compile --general`, "
    "or save it with `general=True`"
)


@dataclass(frozen=True)
class ValueInfo:
    """An input or an output. A size that may vary is a string: a name, or a formula of names.

    The shape of a sequence is that of its items, with "?" for a size in which they may differ, or
    `("...",)` if they may have any rank. Strings have NumPy's type `object`.

    A "map" is a dict from `key_type`, which is "string" or "int64", to `dtype`. "maps" are a list
    of dicts that all have the same `keys`, and the shape has their number.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    kind: Literal["tensor", "sequence", "map", "maps"] = "tensor"
    optional: bool = False
    key_type: str = ""
    keys: tuple[int | str, ...] = ()

    @property
    def has_strings(self) -> bool:
        """Whether its elements, or a map's values, are strings."""
        return self.dtype.kind in _TEXT_KINDS

    @property
    def element(self) -> str:
        if self.dtype == UNKNOWN_DTYPE:
            return "unknown"
        return "string" if self.has_strings else self.dtype.name

    @property
    def type(self) -> str:
        sizes = ", ".join(map(str, self.shape))
        text = f"{self.element}[{sizes}]"
        if self.kind == "map":
            text = f"map from {self.key_type} to {self.element}"
        if self.kind == "maps":
            text = f"maps[{sizes}] from {self.key_type} to {self.element}"
        if self.kind == "sequence":
            text = f"sequence of {text}"
        if self.optional:
            text = f"optional {text}"
        return text

    def __str__(self) -> str:
        return f"{self.name}: {self.type}"


@dataclass(frozen=True)
class Carried:
    """An output that a stream keeps, as an input of its next run.

    With an `axis`, a run updates it in place, and its memory has that axis first.
    """

    output: str
    input: str
    axis: int | None = None


def with_axis_first(items: Sequence[T], axis: int) -> tuple[T, ...]:
    return (items[axis], *items[:axis], *items[axis + 1 :])


def with_axis_restored(items: Sequence[T], axis: int) -> tuple[T, ...]:
    """Undoes `with_axis_first`."""
    return (*items[1 : axis + 1], items[0], *items[axis + 1 :])


def require_carried_names(
    pairs: Collection[tuple[str, str]], inputs: Sequence[str], outputs: Sequence[str]
) -> None:
    """Each pair is an output and an input, and none of those is in two pairs."""
    for output, input in pairs:
        if output in inputs and input in outputs and output not in outputs:
            raise InputError(
                f"carry goes from an output to an input; swap '{output}' and '{input}'"
            )
    for side, (kind, known) in enumerate([("output", outputs), ("input", inputs)]):
        for name, count in Counter(pair[side] for pair in pairs).items():
            if name not in known:
                advice = (
                    suggestion(name, known) or f"it has {', '.join(map(repr, known)) or 'none'}"
                )
                raise InputError(f"cannot carry: the model has no {kind} '{name}'; {advice}")
            if count > 1:
                raise InputError(f"cannot carry: {kind} '{name}' is named {count} times")


def require_carried_types(
    carry: Mapping[str, str], inputs: Sequence[ValueInfo], outputs: Sequence[ValueInfo]
) -> None:
    """Refuse an output that no run could take as that input. Open sizes and ranks fit any."""
    inputs_by_name = {info.name: info for info in inputs}
    for output in outputs:
        input = inputs_by_name.get(carry.get(output.name, ""))
        if input is not None and not _may_become(output, input):
            raise InputError(
                f"cannot carry output '{output.name}', {output.type}, "
                f"to input '{input.name}', {input.type}"
            )


def _may_become(output: ValueInfo, input: ValueInfo) -> bool:
    if output.dtype == UNKNOWN_DTYPE:
        return True
    if (output.kind, output.dtype) != (input.kind, input.dtype):
        return False
    if input.kind == "sequence" or not (input.shape and output.shape) or output.shape == ANY_RANK:
        return True
    pairs = zip(output.shape, input.shape, strict=False)
    differs = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
    return len(output.shape) == len(input.shape) and not differs


def bind_inputs(
    inputs: Sequence[ValueInfo],
    feeds: Mapping[str, Any],
    convert: Callable[[ValueInfo, Any], Any] | None = None,
) -> tuple[list[Any], dict[str, int]]:
    """The arrays in the model's order, contiguous and aligned, and the sizes that they give."""
    require_names(inputs, feeds)
    arrays = [(convert or to_array)(info, feeds[info.name]) for info in inputs]
    # A decoder has dozens of inputs that are alike, and one of each kind is checked.
    kinds: dict[Hashable, tuple[ValueInfo, Any]] = {}
    for info, array in zip(inputs, arrays, strict=True):
        kinds.setdefault((info.shape, array.shape), (info, array))
    for info, array in kinds.values():
        check_shape(info, array)
    sizes: dict[str, int] = {}
    for info, array in kinds.values():
        for wanted, given in zip(info.shape, array.shape, strict=False):
            if isinstance(wanted, str) and sizes.setdefault(wanted, given) != given:
                source = next(other.name for other in inputs if wanted in other.shape)
                reason = f", and input '{source}' makes {wanted} {sizes[wanted]}"
                raise misfit(info, array, f"{reason}. {GENERAL_ADVICE}")
    return arrays, sizes


def check_shape(info: ValueInfo, array: Any, open_axes: Container[int] = ()) -> Any:
    """Returns the array if its shape fits. One of a single element passes for a scalar."""
    if not info.shape and math.prod(array.shape) == 1:
        return array
    if len(array.shape) != len(info.shape):
        raise misfit(info, array)
    for axis, (wanted, given) in enumerate(zip(info.shape, array.shape, strict=True)):
        if isinstance(wanted, int) and wanted != given and axis not in open_axes:
            raise misfit(info, array)
    return array


def repeats_a_name(inputs: Sequence[ValueInfo]) -> bool:
    tensors = (info for info in inputs if info.kind == "tensor")
    names = [size for info in tensors for size in info.shape if isinstance(size, str)]
    return len(set(names)) < len(names)


def fits_items(sequence: ValueInfo, shape: Sequence[int]) -> bool:
    if sequence.shape == ANY_RANK:
        return True
    pairs = zip(sequence.shape, shape, strict=False)
    return len(shape) == len(sequence.shape) and all(a in ("?", b) for a, b in pairs)


def require_dict(feeds: object) -> None:
    if not isinstance(feeds, Mapping):
        raise InputError(f"inputs are a dict from names to arrays, not {type(feeds).__name__}")


def require_names(inputs: Sequence[ValueInfo], feeds: Mapping[str, Any]) -> None:
    """Refuse missing and unknown inputs. As in onnxruntime, an unknown one may be given None."""
    require_dict(feeds)
    known = {info.name for info in inputs}
    missing = [info.name for info in inputs if info.name not in feeds and not info.optional]
    unknown = [name for name in feeds if name not in known and feeds[name] is not None]
    faults = [f"input '{name}' is missing" for name in missing]
    faults += [f"there is no input '{name}'" for name in unknown]
    if faults:
        takes = ", ".join(map(str, inputs)) or "no inputs"
        raise InputError(f"{'; '.join(faults)}. The model takes {takes}")


def to_array(info: ValueInfo, value: Any) -> np.ndarray:
    """Python numbers and lists take the input's type. Arrays must already have it."""
    if type(value) is np.ndarray and value.dtype is info.dtype and is_plain(value):
        return value
    if info.has_strings:
        return _to_strings(info, value)
    try:
        array = value if type(value) is np.ndarray else _view(value)
        if isinstance(value, int | float | list | tuple):
            is_numeric = array.dtype.kind in "fiub"
            would_truncate = array.dtype.kind == "f" and array.size and info.dtype.kind in "iub"
            if is_numeric and not would_truncate:
                array = np.array(value, info.dtype)
    except (ValueError, TypeError, OverflowError, RuntimeError, BufferError) as error:
        raise InputError(f"input '{info.name}' must be an array, {info.type}: {error}") from None
    flags = check_type(info, array).flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, info.dtype, order="C")


def _to_strings(info: ValueInfo, value: Any) -> np.ndarray:
    is_python = isinstance(value, str | bytes | list | tuple)
    try:
        array = np.array(value, object) if is_python else np.asarray(value)
    except (ValueError, TypeError) as error:
        raise InputError(f"input '{info.name}' must be an array, {info.type}: {error}") from None
    if is_python and not all(isinstance(item, str | bytes) for item in array.flat):
        raise InputError(f"input '{info.name}' must be {info.type}, in lists of equal lengths")
    return check_type(info, array).astype(object, copy=False)


def is_plain(array: np.ndarray) -> bool:
    return array.flags.num & _PLAIN == _PLAIN


def _view(value: Any) -> np.ndarray:
    """The value as an array, without a copy if it can be. NumPy tries DLPack only if asked."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError):  # for a type that NumPy lacks, or memory on a device
        if not hasattr(value, "__array__"):
            raise
        return np.asarray(value)


def check_type(info: ValueInfo, array: Any) -> Any:
    if info.has_strings:
        if array.dtype.kind not in _TEXT_KINDS:
            raise misfit(info, array, "; convert it with .astype(str)")
    elif array.dtype != info.dtype and array.dtype.name != info.dtype.name:
        raise misfit(info, array, f"; convert it with .astype('{info.dtype.name}')")
    return array


def misfit(info: ValueInfo, array: np.ndarray, reason: str = "") -> InputError:
    given = ValueInfo(info.name, array.dtype, array.shape)
    return InputError(
        f"input '{info.name}' is {given.type}, but the model takes {info.type}{reason}"
    )
