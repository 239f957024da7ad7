"""Links object code into this process."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from ..errors import ModelError
from ..systems import THIS_SYSTEM, WINDOWS, Platform, loadable_form


class Library:
    """The addresses of symbols. The code lives as long as this does."""

    def __init__(self, engine: Any, tracker: Any) -> None:
        self._tracker = tracker
        self._engine = engine

    def __getitem__(self, symbol: str) -> int:
        return self._tracker[symbol]

    def keep_for_good(self) -> None:
        self._tracker.detach()
        self._engine.detach()


def link(objects: Iterable[bytes], symbols: Iterable[str]) -> Library:
    """What the objects lack, such as the C library's functions, comes from this process."""
    _initialize_llvm()
    builder = llvm.JITLibraryBuilder().add_current_process()
    for code in objects:
        builder.add_object_img(code)
    for symbol in symbols:
        builder.export_symbol(symbol)
    # JITLink keeps an object's sections together. Windows lacks it; see `loadable_form`.
    has_jit_link = THIS_SYSTEM != WINDOWS
    try:
        engine = llvm.create_lljit_compiler(use_jit_link=has_jit_link, suppress_errors=True)
        return Library(engine, builder.link(engine, "stepwell"))
    except RuntimeError as error:
        raise ModelError(f"cannot link the model's code: {error}") from None


def runtime_object(triple: str) -> bytes:
    """The code of `c/`, from the bitcode that clang has made of it."""
    _initialize_llvm()
    bitcode = Path(__file__).with_name("bitcode") / f"{Platform.of(triple).name}.bc"
    triple, relocations, code_model = loadable_form(triple)
    target = llvm.Target.from_triple(triple)
    machine = target.create_target_machine(opt=0, reloc=relocations, codemodel=code_model)
    with llvm.parse_bitcode(bitcode.read_bytes()) as module:
        module.triple = triple
        module.data_layout = str(machine.target_data)
        return machine.emit_object(module)


@cache
def _initialize_llvm() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
