"""Descriptions of the processors that Stepwell compiles for. Every tile size derives from one."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from .errors import Error

KIB = 1024
_ARITHMETIC_FEATURES = re.compile(
    r"s?sse|avx|fma|f16c|bmi|lzcnt|popcnt|movbe|gfni|xop|tbm|egpr|ndd|neon|sve|dotprod|i8mm|fullfp16"
)


@dataclass(frozen=True)
class Target:
    """A processor, as LLVM names it and as the schedules see it."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    l2_bytes: int
    converts_f16: bool = True
    cache_line: int = 64

    @property
    def lanes(self) -> int:
        """How many float32 a vector register holds."""
        return self.vector_bytes // 4

    @property
    def required_features(self) -> list[str]:
        """The features that generated code may use."""
        enabled = (name[1:] for name in self.features.split(",") if name.startswith("+"))
        return sorted(filter(_ARITHMETIC_FEATURES.match, enabled))


_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
_V2 = "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16"
_V3 = _V2 + ",+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe"
_V4 = _V3 + ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"

NAMED_TARGETS = {
    "cpu:x86-64-v2": Target(_X86, "x86-64-v2", _V2, 16, 16, 256 * KIB, converts_f16=False),
    "cpu:x86-64-v3": Target(_X86, "x86-64-v3", _V3, 32, 16, 512 * KIB),
    "cpu:x86-64-v4": Target(_X86, "x86-64-v4", _V4, 64, 32, 1024 * KIB),
    "cpu:aarch64": Target(_ARM, "generic", "+neon", 16, 32, 512 * KIB),
}


def parse_target(name: str) -> Target:
    if name == "cpu":
        return host_target()
    if name not in NAMED_TARGETS:
        raise Error(f"unknown target {name!r}; the targets are cpu, {', '.join(NAMED_TARGETS)}")
    return NAMED_TARGETS[name]


@cache
def host_target() -> Target:
    """This machine."""
    import llvmlite.binding as llvm

    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    if triple.startswith("x86_64"):
        level = "v4" if features.get("avx512vl") else "v3" if features.get("avx2") else "v2"
        like = NAMED_TARGETS[f"cpu:x86-64-{level}"]
    elif triple.startswith(("aarch64", "arm64")):
        like = NAMED_TARGETS["cpu:aarch64"]
    else:
        raise Error(f"this machine is {triple}; Stepwell runs on x86-64 and AArch64")
    return replace(
        like,
        triple=triple,
        cpu=llvm.get_host_cpu_name(),
        features=features.flatten(),
        l2_bytes=_host_l2_bytes() or like.l2_bytes,
    )


def _host_l2_bytes() -> int | None:
    try:
        for cache_folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
            if (cache_folder / "level").read_text().strip() == "2":
                return int((cache_folder / "size").read_text().strip().removesuffix("K")) * KIB
    except (OSError, ValueError):
        pass
    return None
