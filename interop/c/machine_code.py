"""The two x86-64 functions of a library that C cannot express.

They are bytes because llvmlite can assemble only for the machine that it runs on.
"""

from __future__ import annotations

from ...systems import WINDOWS, X86, Platform

# For `api/processor.c`. The leaf is in edi, and the subleaf in the upper half of rdi.
_CPUID = (
    "53",  # push rbx
    "89 f8",  # mov eax, edi
    "48 89 f9",  # mov rcx, rdi
    "48 c1 e9 20",  # shr rcx, 32
    "0f a2",  # cpuid
    "89 06  89 5e 04  89 4e 08  89 56 0c",  # store eax, ebx, ecx and edx at rsi
    "5b",  # pop rbx
    "c3",  # ret
)
# Windows grows a stack only by a touch of the next page. So a function with a larger frame first
# calls this, with the frame's size in rax. Microsoft's linker and MinGW's know it by other names.
_PROBE_STACK = (
    "4c 8d 54 24 08",  # lea r10, [rsp + 8]
    "4d 89 d3",  # mov r11, r10
    "49 29 c3",  # sub r11, rax
    "49 81 ea 00 10 00 00",  # again: sub r10, 4096
    "4d 39 da",  # cmp r10, r11
    "4d 0f 42 d3",  # cmovb r10, r11
    "41 85 02",  # test [r10], eax
    "4d 39 da",  # cmp r10, r11
    "77 ea",  # ja again
    "c3",  # ret
)
PROBE_STACK = "probe_stack"


def machine_code(platform: Platform) -> list[str]:
    """LLVM's definitions of those that the platform needs."""
    functions = []
    if platform.architecture == X86:
        functions.append(_define("x86_64_sysvcc void @stepwell_cpuid(i64, ptr)", _CPUID))
    if platform.system == WINDOWS:
        functions.append(_define(f"void @{PROBE_STACK}()", _PROBE_STACK))
    return functions


def _define(signature: str, instructions: tuple[str, ...]) -> str:
    code = bytes.fromhex(" ".join(instructions))
    text = "".join(f"\\{byte:02X}" for byte in code)
    prologue = f'prologue [{len(code)} x i8] c"{text}"'
    return f"define {signature} naked noinline nounwind {prologue} {{ unreachable }}"
