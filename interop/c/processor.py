"""Checks at run time that the processor has what an exported library's code uses."""

from __future__ import annotations

from ...processors import ARM_CAPABILITIES, Cpu
from .tables import string

# Where CPUID reports each feature: the leaf, with the subleaf in its upper half, the register
# (0 is EAX) and the bit.
_CPUID = {
    "sse2": (1, 3, 26),
    "sse3": (1, 2, 0),
    "ssse3": (1, 2, 9),
    "fma": (1, 2, 12),
    "sse4.1": (1, 2, 19),
    "sse4.2": (1, 2, 20),
    "movbe": (1, 2, 22),
    "popcnt": (1, 2, 23),
    "avx": (1, 2, 28),
    "f16c": (1, 2, 29),
    "bmi": (7, 1, 3),
    "avx2": (7, 1, 5),
    "bmi2": (7, 1, 8),
    "avx512f": (7, 1, 16),
    "avx512dq": (7, 1, 17),
    "avx512cd": (7, 1, 28),
    "avx512bw": (7, 1, 30),
    "avx512vl": (7, 1, 31),
    "avx512vnni": (7, 2, 11),
    "avxvnni": (7 | 1 << 32, 0, 4),
    "avx512bf16": (7 | 1 << 32, 0, 5),
    "lzcnt": (0x8000_0001, 2, 5),
}
# The registers that the operating system must save for a feature, as bits of XCR0.
_SAVED_STATE = {"avx": 0x06, "avx512f": 0xE6}
_HAS_XGETBV = (1, 2, 27)

# These are bytes because llvmlite can assemble only for the machine that it runs on.
_INSTRUCTIONS = r"""
; push rbx; eax = edi; rcx = rdi >> 32; cpuid; store eax, ebx, ecx and edx at rsi; pop rbx; ret
define internal void @cpuid(i64 %leaf, ptr %registers) naked noinline #0
    prologue [25 x i8]
    c"\53\89\F8\48\89\F9\48\C1\E9\20\0F\A2\89\06\89\5E\04\89\4E\08\89\56\0C\5B\C3" {
  unreachable
}
; xor ecx, ecx; xgetbv; ret
define internal i32 @xgetbv() naked noinline #0 prologue [6 x i8] c"\31\C9\0F\01\D0\C3" {
  unreachable
}
"""


def processor_check(target: Cpu) -> str:
    """`@missing_feature` returns a feature's name, or null. Functions with `#0` use no feature."""
    header = "define internal ptr @missing_feature() #0 {"
    lines = ["%registers = alloca [4 x i32]"]
    names = list[str]()

    def require(feature: str, word: str, mask: int) -> None:
        n = len(names)
        names.append(string(f"feature.{n}", feature))
        lines.append(f"%word.{n} = {word}\n%bits.{n} = and i32 %word.{n}, {mask}")
        lines.append(f"%has.{n} = icmp eq i32 %bits.{n}, {mask}")
        lines.append(f"br i1 %has.{n}, label %with.{n}, label %without.{n}")
        lines.append(f"without.{n}:\nret ptr @feature.{n}\nwith.{n}:")

    def require_bit(feature: str, leaf: int, register: int, bit: int) -> None:
        address = f"%register.{len(names)}"
        lines.append(f"call void @cpuid(i64 {leaf}, ptr %registers)")
        lines.append(f"{address} = getelementptr i32, ptr %registers, i64 {register}")
        require(feature, f"load i32, ptr {address}", 1 << bit)

    if target.triple.startswith("x86_64"):
        preamble = _INSTRUCTIONS
        baseline = '"target-cpu"="x86-64" "target-features"="+sse2"'
        for feature in sorted(target.required_features, key=_CPUID.__getitem__):
            require_bit(feature, *_CPUID[feature])
            if feature in _SAVED_STATE:
                require_bit(feature, *_HAS_XGETBV)
                require(feature, "call i32 @xgetbv()", _SAVED_STATE[feature])
    else:  # every AArch64 processor has NEON
        preamble = "declare i64 @getauxval(i64)"
        baseline = ""
        for feature, (key, bit) in ARM_CAPABILITIES.items():
            if target.has(feature):
                lines.append(f"%{feature} = call i64 @getauxval(i64 {key})")
                require(feature, f"trunc i64 %{feature} to i32", 1 << bit)
    ending = ["ret ptr null", "}", f"attributes #0 = {{ nounwind {baseline} }}"]
    return "\n".join([preamble, *names, header, *lines, *ending])
