"""What a library's files are called on each system, and how its shared library is linked."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ...processors import host_platform
from ...systems import LINUX, MACOS, WINDOWS, Platform


@dataclass(frozen=True)
class Conventions:
    """In each text, `{name}` is the library's name and `{architecture}` the processor's."""

    object_file: str
    shared_library: str
    # The options that a program needs besides the object file.
    libraries: tuple[str, ...]
    # Those that a shared library needs besides, and a compiler for it on another system.
    shared_options: tuple[str, ...]
    cross_compiler: str | None


CONVENTIONS = {
    LINUX: Conventions(
        "{name}.o",
        "lib{name}.so",
        ("-lm", "-pthread"),
        ("-Wl,-soname,lib{name}.so",),
        "{architecture}-linux-gnu-gcc",
    ),
    MACOS: Conventions(
        "{name}.o", "lib{name}.dylib", (), ("-Wl,-install_name,@rpath/lib{name}.dylib",), None
    ),
    WINDOWS: Conventions("{name}.obj", "{name}.dll", (), (), "{architecture}-w64-mingw32-gcc"),
}


def link_shared_library(code: bytes, name: str, platform: Platform) -> bytes | None:
    """None if no linker for the platform works here."""
    conventions = CONVENTIONS[platform.system]
    compilers = ["cc", "gcc", "clang"] if platform == host_platform() else []
    if conventions.cross_compiler:
        compilers.append(conventions.cross_compiler.format(architecture=platform.architecture))
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, conventions.object_file.format(name=name))
        source.write_bytes(code)
        library = Path(folder, conventions.shared_library.format(name=name))
        options = [option.format(name=name) for option in conventions.shared_options]
        arguments = [source, "-shared", *options, "-o", library, *conventions.libraries]
        for compiler in filter(None, map(shutil.which, compilers)):
            if not subprocess.run([compiler, *arguments], capture_output=True).returncode:
                return library.read_bytes()
    return None
