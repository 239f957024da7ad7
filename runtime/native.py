"""Links object code into this process, and provides the native half of the runtime."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from ..errors import ModelError, RunError
from ..forks import new_lock
from .abi import call_type, with_layout

_POINTER = ctypes.c_void_p
_WORD = ctypes.c_int64
_FUNCTIONS = {
    "run": (_WORD, _POINTER, _POINTER, _POINTER, _POINTER),
    "pages": (_POINTER, _WORD),
    "free_pages": (None, _POINTER),
    "free_arena": (None, _POINTER),
    "new_block": (_POINTER, _WORD),
    "free_block": (None, _POINTER),
    "empty_block": (None, _POINTER, _POINTER, _WORD),
    "clear_journal": (None, _POINTER, _WORD),
    "new_pool": (_POINTER, _WORD),
}
_PAUSES = {"x86_64": "@llvm.x86.sse2.pause()", "aarch64": "@llvm.aarch64.hint(i32 1)"}


def link(objects: Iterable[bytes], symbols: Iterable[str]) -> Any:
    """Returns a table of the symbols' addresses. The code lives as long as the table does."""
    _initialize_llvm()
    builder = llvm.JITLibraryBuilder().add_current_process()
    for code in objects:
        builder.add_object_img(code)
    for symbol in symbols:
        builder.export_symbol(symbol)
    try:
        engine = llvm.create_lljit_compiler(suppress_errors=True)
        return _Library(engine, builder.link(engine, "stepwell"))
    except RuntimeError as error:
        raise ModelError(f"cannot link the model's code: {error}") from None


@cache
def link_for_good(source: str, symbols: tuple[str, ...]) -> Mapping[str, int]:
    """Compile LLVM IR for this process, and return the symbols' addresses. It is never unloaded."""
    _initialize_llvm()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        opt=0, reloc="pic", codemodel="small"
    )
    library = link([machine.emit_object(llvm.parse_assembly(source))], symbols)
    library.tracker.detach()
    library.engine.detach()
    return {symbol: library[symbol] for symbol in symbols}


class _Library:
    def __init__(self, engine: Any, tracker: Any) -> None:
        self.tracker = tracker
        self.engine = engine

    def __getitem__(self, symbol: str) -> int:
        return self.tracker[symbol]


@cache
def _initialize_llvm() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


def native_source(triple: str) -> str:
    pause = _PAUSES["x86_64" if triple.startswith("x86_64") else "aarch64"]
    source = Path(__file__).with_name("native.ll").read_text(encoding="utf-8")
    pause_function = f"define internal void @pause() nounwind {{ call void {pause} ret void }}"
    return "\n".join([call_type(), with_layout(source), pause_function])


class Native:
    """The functions of `native.ll`. They are never unloaded, as the pools' threads run in them."""

    def __init__(self) -> None:
        symbols = tuple(f"stepwell_{name}" for name in (*_FUNCTIONS, "table"))
        library = link_for_good(native_source(llvm.get_process_triple()), symbols)
        self.table = library["stepwell_table"]
        functions = {
            name: ctypes.CFUNCTYPE(*types)(library[f"stepwell_{name}"])
            for name, types in _FUNCTIONS.items()
        }
        self.run = functions["run"]
        self.pages = functions["pages"]
        self.free_pages = functions["free_pages"]
        self.free_arena = functions["free_arena"]
        self.new_block = functions["new_block"]
        self.free_block = functions["free_block"]
        self.empty_block = ctypes.PYFUNCTYPE(*_FUNCTIONS["empty_block"])(  # it keeps the GIL
            library["stepwell_empty_block"]
        )
        self.clear_journal = functions["clear_journal"]
        self._new_pool = functions["new_pool"]
        self._pools: dict[int, int | None] = {1: None}
        os.register_at_fork(after_in_child=self._pools.clear)  # a child has none of the threads

    def pool(self, threads: int) -> int | None:
        """Models that ask for the same number of threads share them."""
        if threads not in self._pools:
            self._pools.setdefault(threads, self._new_pool(threads) if threads > 1 else None)
        return self._pools[threads]


_lock = new_lock()
_native = cache(Native)


def native() -> Native:
    with _lock:
        return _native()


class Memory:
    """Native memory as NumPy sees it. It is freed with the last array that uses it."""

    __slots__ = ("__array_interface__", "_address", "_free")

    def __init__(self, address: int, shape: tuple[int, ...], typestr: str, free: Any) -> None:
        self._address = address
        self._free = free
        self.__array_interface__ = {
            "data": (address, False),
            "shape": shape,
            "typestr": typestr,
            "version": 3,
        }

    def __del__(self) -> None:
        if hasattr(self, "_free"):  # Ctrl-C may have struck before `__init__`
            self._free(self._address)


def aligned_bytes(count: int) -> np.ndarray:
    """Uninitialised memory, aligned for vectors and in huge pages where the system has them."""
    address = native().pages(count)
    if not address:
        raise RunError(f"{count} bytes of memory are not available")
    return np.asarray(Memory(address, (count,), "|u1", native().free_pages))
