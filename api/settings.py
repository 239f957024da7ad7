"""What a user has asked of a compile."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..driver.options import Options, ScheduleFile
from ..errors import InputError
from ..files import StrPath

PRECISIONS = ("float32", "bfloat16")


@dataclass(frozen=True)
class Settings:
    """As the arguments of `stepwell.compile`. The others are as in `Options`."""

    target: str = "cpu"
    dims: Mapping[str, int] | None = None
    shapes: Mapping[str, Sequence[int]] | None = None
    threads: int | None = None
    device: int | None = None
    disable: Collection[str] = ()
    outputs: Sequence[str] | None = None
    dump_dir: StrPath | None = None
    fallback: str | None = None
    deny: Collection[str] = ()
    schedules: ScheduleFile | None = None
    remarks: bool = False
    carry: Mapping[str, str] = field(default_factory=dict)
    precision: str = "float32"

    @property
    def options(self) -> Options:
        return Options(self.disable, self.schedules, self.dump_dir, self.remarks)

    def __post_init__(self) -> None:
        if not isinstance(self.target, str):
            raise InputError(f"unknown target {self.target!r}; a target is a name such as 'cpu'")
        if self.precision not in PRECISIONS:
            raise InputError(f"precision is 'float32' or 'bfloat16', not {self.precision!r}")
        if self.fallback not in (None, "onnxruntime"):
            raise InputError(f"the only fallback is 'onnxruntime', not {self.fallback!r}")
        if isinstance(self.deny, str):
            raise InputError(f"deny takes a list of ops and nodes, such as [{self.deny!r}]")
        if self.deny and not self.fallback:
            raise InputError("denying a node needs --fallback, or fallback='onnxruntime'")
        if not _maps_names(self.carry):
            raise InputError("carry takes a dict from the names of outputs to the names of inputs")

    def copy(self) -> Settings:
        """A copy for a later compile, by when the caller's dicts or directory may have changed."""
        return replace(
            self,
            dims=dict(self.dims or {}),
            shapes={name: tuple(shape) for name, shape in (self.shapes or {}).items()},
            disable=tuple(self.disable),
            outputs=self.outputs and tuple(self.outputs),
            dump_dir=self.dump_dir and Path(self.dump_dir).absolute(),
            deny=tuple(self.deny),
            carry=dict(self.carry),
        )


def _maps_names(carry: object) -> bool:
    if not isinstance(carry, Mapping):
        return False
    return all(isinstance(name, str) for pair in carry.items() for name in pair)
