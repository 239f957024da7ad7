"""What the operating system says of this machine's processor, where LLVM does not."""

from __future__ import annotations

import ctypes
import platform
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform == "darwin":
    _ARM_FEATURES = {"dotprod": "hw.optional.arm.FEAT_DotProd", "bf16": "hw.optional.arm.FEAT_BF16"}

    def _setting(name: str) -> bytes:
        """Empty if the system does not know the name."""
        value = ctypes.create_string_buffer(256)
        length = ctypes.c_size_t(len(value))
        ask = ctypes.CDLL(None).sysctlbyname
        failed = ask(name.encode(), value, ctypes.byref(length), None, ctypes.c_size_t(0))
        return b"" if failed else value.raw[: length.value]

    def _number(name: str) -> int:
        return int.from_bytes(_setting(name), "little")

    def arm_features() -> list[str]:
        return [feature for feature, name in _ARM_FEATURES.items() if _number(name)]

    def l2_bytes() -> int | None:
        """A performance core's part of the cache that its cluster shares."""
        cores = _number("hw.perflevel0.cpusperl2")
        return _number("hw.perflevel0.l2cachesize") // cores if cores else None

    def processor_name() -> str:
        return _setting("machdep.cpu.brand_string").rstrip(b"\0").decode() or platform.machine()

elif sys.platform == "win32":
    import winreg

    _RELATION_CACHE = 2

    class _ProcessorInformation(ctypes.Structure):
        """SYSTEM_LOGICAL_PROCESSOR_INFORMATION, as it is for a cache."""

        _fields_ = (
            ("processors", ctypes.c_uint64),
            ("relationship", ctypes.c_uint32),
            ("padding", ctypes.c_uint32),
            ("level", ctypes.c_uint8),
            ("associativity", ctypes.c_uint8),
            ("line_bytes", ctypes.c_uint16),
            ("bytes", ctypes.c_uint32),
            ("type", ctypes.c_uint64),
        )

    def arm_features() -> list[str]:
        return []

    def l2_bytes() -> int | None:
        records = (_ProcessorInformation * 1024)()  # it tells of at most 64 processors
        length = ctypes.c_uint32(ctypes.sizeof(records))
        ctypes.windll.kernel32.GetLogicalProcessorInformation(records, ctypes.byref(length))
        caches = (record for record in records if record.relationship == _RELATION_CACHE)
        return next((cache.bytes for cache in caches if cache.level == 2), None)

    def processor_name() -> str:
        path = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            return winreg.QueryValueEx(key, "ProcessorNameString")[0].strip()
        return platform.machine()

else:
    # The key for `getauxval`, and the bit.
    _ARM_FEATURES = {"dotprod": (16, 20), "bf16": (26, 14)}

    def arm_features() -> list[str]:
        ask = ctypes.CDLL(None).getauxval
        places = _ARM_FEATURES.items()
        return [name for name, (key, bit) in places if ask(ctypes.c_ulong(key)) >> bit & 1]

    def l2_bytes() -> int | None:
        with suppress(OSError, ValueError):
            for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
                if (folder / "level").read_text().strip() == "2":
                    return 1024 * int((folder / "size").read_text().strip().removesuffix("K"))
        return None

    def processor_name() -> str:
        with suppress(OSError):
            for line in Path("/proc/cpuinfo").read_text().splitlines():
                if line.startswith("model name"):
                    return line.partition(":")[2].strip()
        return platform.machine()
