"""A model's inputs and outputs, and the check of a call against them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..errors import InputError

# A sequence's table has a row for each item: its offset, its rank, and its sizes.
MAX_ITEM_RANK = 8
ROW_LENGTH = 2 + MAX_ITEM_RANK
ANY_RANK = ("...",)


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
        prefix = "optional " * self.optional + "sequence of " * (self.kind == "sequence")
        return f"{prefix}{self.dtype.name}[{', '.join(map(str, self.shape))}]"

    def __str__(self) -> str:
        return f"{self.name}: {self.type}"


def bind_inputs(
    inputs: Sequence[ValueInfo],
    feeds: Mapping[str, Any],
    convert: Callable[[ValueInfo, Any], Any] | None = None,
) -> tuple[list[Any], dict[str, int]]:
    """The arrays in the model's order, contiguous and aligned, and the sizes that they give."""
    require_names(inputs, feeds)
    arrays: list[Any] = []
    sizes: dict[str, int] = {}
    for info in inputs:
        array = (convert or to_array)(info, feeds[info.name])
        if array.ndim != len(info.shape):
            raise misfit(info, array)
        for wanted, given in zip(info.shape, array.shape, strict=True):
            if (sizes.setdefault(wanted, given) if isinstance(wanted, str) else wanted) != given:
                source = next((other.name for other in inputs if wanted in other.shape), "")
                reason = (
                    f", and input '{source}' makes {wanted} {sizes[wanted]}"
                    if isinstance(wanted, str)
                    else ""
                )
                raise misfit(info, array, reason)
        arrays.append(array)
    return arrays, sizes


def require_names(inputs: Sequence[ValueInfo], feeds: Mapping[str, Any]) -> None:
    if not isinstance(feeds, Mapping):
        raise InputError(f"inputs are a dict from names to arrays, not {type(feeds).__name__}")
    if len(feeds) != len(inputs) or not all(info.name in feeds for info in inputs):
        raise InputError(_explain_names(inputs, feeds))


def to_array(info: ValueInfo, value: Any) -> np.ndarray:
    """Python numbers and lists take the input's type. Arrays must already have it."""
    try:
        array = value if type(value) is np.ndarray else _view(value)
        if isinstance(value, int | float | list | tuple):
            loose = array.dtype.kind != "f" or not array.size or info.dtype.kind not in "iub"
            array = np.array(value, info.dtype) if loose and array.dtype.kind in "fiub" else array
    except (ValueError, TypeError, OverflowError, RuntimeError, BufferError) as error:
        raise InputError(f"input '{info.name}' must be an array, {info.type}: {error}") from None
    flags = check_type(info, array).flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, info.dtype, order="C")


def _view(value: Any) -> np.ndarray:
    """NumPy finds a buffer or an array interface by itself, but DLPack only when it is asked."""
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


def _explain_names(inputs: Sequence[ValueInfo], feeds: Mapping[str, Any]) -> str:
    names = [info.name for info in inputs]
    faults = [f"input '{name}' is missing" for name in names if name not in feeds]
    faults += [f"there is no input '{name}'" for name in feeds if name not in names]
    return f"{'; '.join(faults)}. The model takes {', '.join(map(str, inputs)) or 'no inputs'}"
