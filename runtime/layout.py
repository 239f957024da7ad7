"""`c/abi.h` for Python. `c/build.py` writes this file."""

from ctypes import Structure, c_char_p, c_int64, c_void_p

SMALL_BYTES = 8388608
MAX_THREADS = 1024
# The table's functions that return memory.
GIVE_MEMORY = ["arena", "allocate", "extend", "download", "update"]


class Table(Structure):
    _fields_ = (
        ("arena", c_void_p),
        ("allocate", c_void_p),
        ("release", c_void_p),
        ("launch", c_void_p),
        ("fail", c_void_p),
        ("extend", c_void_p),
        ("draw", c_void_p),
        ("poll", c_void_p),
        ("enqueue", c_void_p),
        ("download", c_void_p),
        ("upload", c_void_p),
        ("update", c_void_p),
        ("call", c_void_p),
    )


class Draws(Structure):
    _fields_ = (
        ("count", c_int64),
        ("offset", c_int64),
    )


class Scratch(Structure):
    _fields_ = (
        ("serial", c_int64),
        ("call", c_void_p),
        ("must_stop", c_void_p),
        ("arrivals", c_int64),
        ("unused", c_int64 * 2),
        ("checkpoint", c_void_p),
        ("fuel", c_int64),
    )


class Call(Structure):
    _fields_ = (
        ("table", c_void_p),
        ("constants", c_void_p),
        ("pool", c_void_p),
        ("arena", c_void_p),
        ("arena_bytes", c_int64),
        ("blocks", c_void_p),
        ("message", c_char_p),
        ("value_count", c_int64),
        ("values", c_int64 * 8),
        ("draws", c_void_p),
        ("scratch", c_void_p),
        ("poll", c_void_p),
        ("poll_interval", c_int64),
        ("next_poll", c_int64),
        ("stopped", c_int64),
        ("launch", c_int64),
        ("arena_needed", c_int64),
        ("patience", c_int64),
        ("stopped_in_loop", c_int64),
        ("journal", c_void_p),
        ("resume", c_void_p),
    )


class Request(Structure):
    _fields_ = (
        ("is_answered", c_int64),
        ("answer", c_int64),
        ("entry", c_int64),
        ("argument_count", c_int64),
        ("arguments", c_int64 * 5),
    )
