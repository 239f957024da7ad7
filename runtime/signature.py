"""A model's inputs and outputs, and the check of a call against them."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..errors import InputError

# A sequence's table has a row for each item: its offset, its rank, and its sizes.
MAX_ITEM_RANK = 8
ROW_LENGTH = 2 + MAX_ITEM_RANK
ANY_RANK = ("...",)
GENERAL_ADVICE = (
    "If they may differ, compile the .onnx file with `stepwell compile --general`, "
    "or save it with `general=True`"
)


@dataclass(frozen=True)
class ValueInfo:
    """An input or an output. A size that may vary is a string: a name, or a formula of names.

    The shape of a sequence is that of its items, with "?" for a size in which they may differ, or
    `("...",)` if they may have any rank.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    kind: Literal["tensor", "sequence"] = "tensor"
    optional: bool = False

    @property
    def type(self) -> str:
        text = f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"
        if self.kind == "sequence":
            text = f"sequence of {text}"
        if self.optional:
            text = f"optional {text}"
        return text

    def __str__(self) -> str:
        return f"{self.name}: {self.type}"


def bind_inputs(
    inputs: Sequence[ValueInfo],
    feeds: Mapping[str, Any],
    convert: Callable[[ValueInfo, Any], Any] | None = None,
) -> tuple[list[Any], dict[str, int]]:
    """The arrays in the model's order, contiguous and aligned, and the sizes that they give."""
    arrays = fit_inputs(inputs, feeds, convert)
    sizes: dict[str, int] = {}
    for info, array in zip(inputs, arrays, strict=True):
        for wanted, given in zip(info.shape, array.shape, strict=False):
            if isinstance(wanted, str) and sizes.setdefault(wanted, given) != given:
                source = next(other.name for other in inputs if wanted in other.shape)
                reason = f", and input '{source}' makes {wanted} {sizes[wanted]}"
                raise misfit(info, array, f"{reason}. {GENERAL_ADVICE}")
    return arrays, sizes


def fit_inputs(
    inputs: Sequence[ValueInfo],
    feeds: Mapping[str, Any],
    convert: Callable[[ValueInfo, Any], Any] | None = None,
) -> list[Any]:
    """The arrays in the model's order, each checked by itself."""
    require_names(inputs, feeds)
    return [check_shape(info, (convert or to_array)(info, feeds[info.name])) for info in inputs]


def check_shape(info: ValueInfo, array: Any, open_axes: Container[int] = ()) -> Any:
    """Returns the array if its shape fits. One of a single element passes for a scalar."""
    if not info.shape and math.prod(array.shape) == 1:
        return array
    if array.ndim != len(info.shape):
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


def require_names(inputs: Sequence[ValueInfo], feeds: Mapping[str, Any]) -> None:
    """Refuse missing and unknown inputs. As in onnxruntime, an unknown one may be given None."""
    if not isinstance(feeds, Mapping):
        raise InputError(f"inputs are a dict from names to arrays, not {type(feeds).__name__}")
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
    if array.dtype != info.dtype and array.dtype.name != info.dtype.name:
        raise misfit(info, array, f"; convert it with .astype('{info.dtype.name}')")
    return array


def misfit(info: ValueInfo, array: np.ndarray, reason: str = "") -> InputError:
    given = ValueInfo(info.name, array.dtype, array.shape)
    return InputError(
        f"input '{info.name}' is {given.type}, but the model takes {info.type}{reason}"
    )
