"""The runtime's C functions, which `c/runtime.h` lists, and their memory as NumPy sees it."""

from __future__ import annotations

import ctypes
from ctypes import c_bool, c_int64, c_void_p, py_object
from functools import cache
from typing import Any

import numpy as np

from ..errors import RunError
from ..forks import after_fork_in_child, new_lock
from ..processors import host_cpu
from .layout import Table
from .linker import link, runtime_object

_SYMBOLS = (
    *("stepwell_table", "stepwell_python_table", "stepwell_run", "stepwell_free_call"),
    *("stepwell_new_block", "stepwell_free_block", "stepwell_empty_block"),
    *("stepwell_clear_journal", "stepwell_default_threads", "stepwell_new_pool", "stepwell_lend"),
    *("system_allocate_pages", "system_free_pages", "system_forbid_pages"),
)


class Native:
    """They are never unloaded, as the pools' threads run in them."""

    def __init__(self) -> None:
        library = link([runtime_object(host_cpu().triple)], _SYMBOLS)
        library.keep_for_good()

        def function(symbol: str, result: Any, *parameters: Any, keeps_gil: bool = False) -> Any:
            prototype = ctypes.PYFUNCTYPE if keeps_gil else ctypes.CFUNCTYPE
            return prototype(result, *parameters)(library[symbol])

        self.table_address = library["stepwell_table"]
        self.table = Table.from_address(self.table_address)
        self.python_table = Table.from_address(library["stepwell_python_table"])
        self.run = function("stepwell_run", c_int64, c_void_p, c_void_p, c_void_p, c_void_p)
        self.free_call = function("stepwell_free_call", None, c_void_p)
        self.new_block = function("stepwell_new_block", c_void_p, c_int64)
        self.free_block = function("stepwell_free_block", None, c_void_p)
        self.empty_block = function(
            "stepwell_empty_block", None, c_void_p, c_void_p, c_int64, keeps_gil=True
        )
        self.clear_journal = function("stepwell_clear_journal", None, c_void_p, c_int64)
        self.lend = function("stepwell_lend", py_object, c_void_p, py_object, keeps_gil=True)
        self.allocate_pages = function("system_allocate_pages", c_void_p, c_int64, c_bool)
        self.free_pages = function("system_free_pages", None, c_void_p)
        self.forbid_pages = function("system_forbid_pages", c_bool, c_void_p, c_int64)
        self.default_threads = function("stepwell_default_threads", c_int64)
        self._new_pool = function("stepwell_new_pool", c_void_p, c_int64)
        self._pools: dict[int, int | None] = {1: None}
        after_fork_in_child(self._pools.clear)  # a child has none of the threads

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
    address = native().allocate_pages(count, True)
    if not address:
        raise RunError(f"{count} bytes of memory are not available")
    return np.asarray(Memory(address, (count,), "|u1", native().free_pages))
