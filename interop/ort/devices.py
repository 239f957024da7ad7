"""Where memory is, and which provider runs a session."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from ...errors import Error
from ...runtime.cuda.driver import device
from ...runtime.cuda.probe import usable_gpus
from .errors import wrong_call

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Provider = str | tuple[str, Mapping[str, Any]]

_NVIDIA = 0x10DE


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtDevice:
    """`gpu` is the number of one, or None for the CPU."""

    gpu: int | None

    @staticmethod
    def make(device_type: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        if device_type.lower() not in ("cpu", "cuda", "gpu"):
            raise wrong_call(f"a device is 'cpu' or 'cuda', not {device_type!r}", "RuntimeError")
        return OrtDevice(None if device_type.lower() == "cpu" else device_id)

    def device_id(self) -> int:
        return self.gpu or 0

    def device_type(self) -> int:
        return int(self.gpu is not None)

    def device_vendor_id(self) -> int:
        return 0 if self.gpu is None else _NVIDIA

    def device_mem_type(self) -> int:
        return 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType

    @staticmethod
    def of(gpu: int | None) -> OrtMemoryInfo:
        name = "Cpu" if gpu is None else "Cuda"
        return OrtMemoryInfo(
            name, OrtAllocatorType.ORT_DEVICE_ALLOCATOR, gpu or 0, OrtMemType.DEFAULT
        )

    @property
    def gpu(self) -> int | None:
        return self.device_id if self.name == "Cuda" else None


def chosen_gpu(providers: Sequence[Provider], options: Sequence[Mapping[str, Any]]) -> int | None:
    """The first provider that this machine has decides, as in onnxruntime."""
    if isinstance(providers, str):
        raise wrong_call(f"providers takes a list, such as [{providers!r}]")
    for position, item in enumerate(providers):
        if isinstance(item, str):
            name = item
            settings = options[position] if position < len(options) else {}
        else:
            name, settings = item
        if name == CPU:
            break
        if name == CUDA and _starts_cuda():
            return int(settings.get("device_id", 0))
        warnings.warn(f"the provider {name!r} is not available, and is skipped", stacklevel=4)
    return None


def _starts_cuda() -> bool:
    try:
        device(None)
    except Error:
        return False
    return True


def get_available_providers() -> list[str]:
    """It does not initialise CUDA, so workers may still be forked."""
    return [CUDA, CPU] if 0 in usable_gpus() else [CPU]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"
