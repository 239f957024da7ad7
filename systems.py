"""The operating systems that Stepwell compiles for, and the one that it runs on."""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

LINUX = "linux"
WINDOWS = "windows"
MACOS = "macos"
SYSTEMS = {LINUX: "Linux", WINDOWS: "Windows", MACOS: "macOS"}
X86 = "x86_64"
ARM = "aarch64"
ARCHITECTURES = {X86: "x86-64", ARM: "AArch64"}
THIS_SYSTEM = {"win32": WINDOWS, "darwin": MACOS}.get(sys.platform, LINUX)
# The `creationflags` of a helper process. Windows would open a console for it, if there is none.
WITHOUT_A_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)


class Platform(NamedTuple):
    """Code that was made for one runs on no other. Linux is one, with glibc or with musl."""

    architecture: str
    system: str

    @staticmethod
    def of(triple: str) -> Platform:
        """By any of LLVM's names for it."""
        architecture = triple.partition("-")[0].replace("arm64", ARM)
        if "windows" in triple:
            return Platform(architecture, WINDOWS)
        return Platform(architecture, MACOS if "apple" in triple else LINUX)

    @property
    def name(self) -> str:
        return f"{self.system}-{self.architecture}"

    def __str__(self) -> str:
        architecture = ARCHITECTURES.get(self.architecture, self.architecture)
        return f"{SYSTEMS[self.system]} on {architecture}"


# Those that Stepwell has a runtime for.
TRIPLES = {
    Platform(X86, LINUX): "x86_64-unknown-linux-gnu",
    Platform(ARM, LINUX): "aarch64-unknown-linux-gnu",
    Platform(X86, WINDOWS): "x86_64-pc-windows-msvc",
    Platform(ARM, MACOS): "arm64-apple-macosx12.0.0",
}


def take_system(target: str) -> tuple[str, str]:
    """A target's name without an ending such as `+windows`, and that system or ""."""
    first, *endings = target.split("+")
    system = next((ending for ending in endings if ending in SYSTEMS), "")
    if system:
        endings.remove(system)
    return "+".join([first, *endings]), system


def command_line(words: Sequence[str]) -> str:
    """For a user to paste into this system's shell."""
    if THIS_SYSTEM != WINDOWS:
        return shlex.join(words)
    return " ".join(map(_quoted_for_windows, words))


def _quoted_for_windows(word: str) -> str:
    if re.fullmatch(r"[\w./\\:+=-]+", word):
        return word
    return '"' + word.replace('"', '""') + '"'


def loadable_form(triple: str) -> tuple[str, str, str]:
    """LLVM's triple, relocation model and code model for objects that `runtime/linker.py` links.

    On Windows, llvmlite has only LLVM's older linker. That is made for ELF, and may put an object's
    code and its constants any distance apart.
    """
    if Platform.of(triple).system == WINDOWS:
        return f"{triple}-elf", "static", "large"
    return triple, "pic", "small"
