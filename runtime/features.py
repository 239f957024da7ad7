"""Which of the processor features that an artifact names would keep it from running here.

An artifact names what LLVM was allowed to use. Stepwell 0.1.0 allowed all that the compiling
machine had, and VNNI is allowed to models that have no integers. So a feature that is missing does
not count if the code cannot hold any of its instructions.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..processors import host_features

# These serve only intrinsics, types and operations that no version of Stepwell has given to LLVM.
_NEVER_USED = {
    "avx512bitalg",
    "avx512vp2intersect",
    "avx512vpopcntdq",
    "avxneconvert",
}


def _byte(mask: int, bits: int) -> bytes:
    """A pattern for the bytes that have `bits` under `mask`."""
    return b"[%s]" % re.escape(bytes(n for n in range(256) if n & mask == bits))


def _vex_prefix(group: int) -> bytes:
    return b"\xc4" + _byte(0x1F, group) + _byte(0x03, 1)


def _evex_prefix(group: int) -> bytes:
    return b"\x62" + _byte(0x07, group) + _byte(0x03, 1) + b"."


# The prefixes of instructions in the groups 66 0F 38 and 66 0F 3A.
_VEX_38 = _vex_prefix(2)
_VEX_3A = _vex_prefix(3)
_EVEX_38 = _evex_prefix(2)
_EVEX_3A = _evex_prefix(3)
# How a feature's instructions begin. Other bytes may match by chance, which errs on the safe side.
_ENCODINGS = {
    "sse4a": b"[\x66\xf2][\x40-\x4f]?\x0f[\x78\x79][\xc0-\xff]",  # extrq and insertq
    "avxvnni": _VEX_38 + b"[\x50-\x53]",
    "avx512vnni": _EVEX_38 + b"[\x50-\x53]",
    "avx512bf16": b"\x62" + _byte(0x07, 2) + _byte(0x02, 2) + b".[\x52\x72]",
    "avx512ifma": _EVEX_38 + b"[\xb4\xb5]",
    "avx512vbmi": _EVEX_38 + b"[\x75\x7d\x83\x8d]",
    "avx512vbmi2": b"%s[\x62\x63\x70-\x73]|%s[\x70-\x73]" % (_EVEX_38, _EVEX_3A),
    "gfni": b"(\x0f[\x38\x3a]|%s|%s|%s|%s)[\xce\xcf]" % (_VEX_38, _VEX_3A, _EVEX_38, _EVEX_3A),
}


def missing_features(named: Iterable[str], objects: Sequence[bytes]) -> list[str]:
    absent = set(named) - host_features() - _NEVER_USED
    return sorted(feature for feature in absent if may_use(feature, objects))


def may_use(feature: str, objects: Sequence[bytes]) -> bool:
    if feature not in _ENCODINGS:
        return True
    return any(re.search(_ENCODINGS[feature], code, re.DOTALL) for code in objects)
