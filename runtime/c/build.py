"""Compiles the runtime and the C API for every platform, so that users need no compiler.

    pip install -e '.[c]'
    python -m stepwell.runtime.c.build            # writes the bitcode, and runtime/layout.py
    python -m stepwell.runtime.c.build --check    # only says which of those are stale

The clang is Zig's, which has the headers of all the systems, and gives the same bytes anywhere.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from ...processors import SCRATCH_BYTES
from ...systems import ARM, LINUX, MACOS, TRIPLES, WINDOWS, X86, Platform

ROOT = Path(__file__).resolve().parents[2]

_CORE = ("run", "stopping", "memory", "states", "pool")
_OF_SYSTEM = {
    LINUX: ("system_posix", "quota"),
    MACOS: ("system_posix",),
    WINDOWS: ("system_windows",),
}
_FOR_PYTHON = ("callbacks", "dlpack")
_API = ("context", "calls", "streams", "weights", "processor", "messages")

# What any C compiler needs for these sources.
C_OPTIONS = (
    *("-std=c11", "-Wall", "-Wextra", "-Werror", "-fno-strict-aliasing", "-fwrapv"),
    *("-D_GNU_SOURCE", f"-DSCRATCH_BYTES={SCRATCH_BYTES}", "-I.", "-Iruntime/c"),
)
# The result is small, as it is turned into machine code whenever Python starts it. It calls no
# helper of a compiler's own library.
_CLANG_OPTIONS = (
    *("-O2", "-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops"),
    *("-fno-stack-protector", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"),
    *("-fno-ident", "-ffile-compilation-dir=.", "-nostdinc", "-emit-llvm", "-c"),
)
# The oldest glibc that Python's wheels support. Newer headers rename functions that musl has too.
_GLIBC = "-D__GLIBC_MINOR__=17"
# Clang's options, and the folders of headers.
_PLATFORMS = {
    Platform(X86, LINUX): (
        ["--target=x86_64-linux-gnu", "-fPIC", _GLIBC],
        ["x86-linux-gnu", "generic-glibc", "x86-linux-any", "any-linux-any"],
    ),
    Platform(ARM, LINUX): (
        ["--target=aarch64-linux-gnu", "-fPIC", "-mno-outline-atomics", _GLIBC],
        ["aarch64-linux-gnu", "generic-glibc", "aarch64-linux-any", "any-linux-any"],
    ),
    Platform(X86, WINDOWS): (
        ["--target=x86_64-windows-gnu", "-D_WIN32_WINNT=0x0a00", "-D__MSVCRT_VERSION__=0xE00"],
        ["any-windows-any"],
    ),
    Platform(ARM, MACOS): (
        [f"--target={TRIPLES[Platform(ARM, MACOS)]}", "-D_FORTIFY_SOURCE=0"],
        ["any-darwin-any"],
    ),
}


def runtime_sources(system: str) -> list[str]:
    return [f"runtime/c/{name}.c" for name in (*_CORE, *_OF_SYSTEM[system])]


def _clang(platform: Platform, options: Sequence[str], sources: Sequence[str]) -> bytes:
    """What clang prints for the sources, which it takes as one file."""
    zig = Path(str(files("ziglang")))
    own_options, folders = _PLATFORMS[platform]
    headers = [zig / "lib/include", *(zig / "lib/libc/include" / name for name in folders)]
    command = [zig / "zig", "clang", *C_OPTIONS, *_CLANG_OPTIONS, *own_options, *options]
    command += [f"-isystem{folder}" for folder in headers]
    text = "".join(f'#include "{source}"\n' for source in sources).encode()
    done = subprocess.run([*command, "-xc", "-"], input=text, stdout=subprocess.PIPE, cwd=ROOT)
    if done.returncode:
        sys.exit(f"clang refused the sources for {platform}")
    return done.stdout


def _bitcode_files() -> Iterator[tuple[str, bytes]]:
    for platform in TRIPLES:
        runtime = runtime_sources(platform.system)
        programs = {
            "runtime/bitcode": [*runtime, *(f"runtime/c/{name}.c" for name in _FOR_PYTHON)],
            "interop/c/bitcode": [*runtime, *(f"interop/c/api/{name}.c" for name in _API)],
        }
        for folder, sources in programs.items():
            yield f"{folder}/{platform.name}.bc", _clang(platform, ["-o", "-"], sources)


# runtime/layout.py

_LAYOUT_HEAD = '''"""`c/abi.h` for Python. `c/build.py` writes this file."""

from ctypes import Structure, c_char_p, c_int64, c_void_p
'''


def _layout() -> bytes:
    options = ["-fsyntax-only", "-Qunused-arguments", "-Xclang", "-ast-dump=json"]
    declarations = json.loads(_clang(Platform(X86, LINUX), options, ["runtime/c/abi.h"]))["inner"]
    [constants] = (item["inner"] for item in declarations if item["kind"] == "EnumDecl")
    lines = [_LAYOUT_HEAD]
    lines += [f"{item['name']} = {_value_of(item)}" for item in constants]
    records = {
        item["name"]: {field["name"]: field["type"]["qualType"] for field in item["inner"]}
        for item in declarations
        if item.get("completeDefinition") and "name" in item
    }
    table = records["Table"].items()
    givers = [name for name, type in table if type.startswith("void *(*)")]
    lines += ["# The table's functions that return memory.", f"GIVE_MEMORY = {json.dumps(givers)}"]
    for record, fields in records.items():
        lines += ["", "", f"class {record}(Structure):", "    _fields_ = ("]
        lines += [f'        ("{name}", {_ctype(type)}),' for name, type in fields.items()]
        lines += ["    )"]
    return "\n".join([*lines, ""]).encode()


def _value_of(node: Any) -> str:
    return node["value"] if "value" in node else _value_of(node["inner"][0])


def _ctype(type: str) -> str:
    if type == "const char *":
        return "c_char_p"
    if "*" in type:
        return "c_void_p"
    if type.startswith("int64_t["):
        return f"c_int64 * {type.removeprefix('int64_t[').removesuffix(']')}"
    if type in ("int64_t", "_Atomic(int64_t)"):
        return "c_int64"
    sys.exit(f"abi.h may hold only 64-bit words, not {type}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Compile the runtime and the C API.")
    parser.add_argument("--check", action="store_true", help="fail if a file is stale")
    only_checks = parser.parse_args().check
    stale: list[str] = []
    for name, content in [*_bitcode_files(), ("runtime/layout.py", _layout())]:
        path = ROOT / name
        if path.exists() and path.read_bytes() == content:
            continue
        stale.append(name)
        if not only_checks:
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
    if stale and only_checks:
        sys.exit(f"these are stale: {', '.join(stale)}; run this again without --check")


if __name__ == "__main__":
    main()
