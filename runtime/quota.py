"""The processor time that Linux's control groups allow. `interop/c/quota.ll` is the same for C."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Where version 1 mounts the controller. The name need not be the one that the kernel lists.
_VERSION_1_MOUNTS = ("cpu", "cpu,cpuacct", "cpuacct,cpu")


def cpu_quota(root: Path = Path("/")) -> int | None:
    """The least cores' worth of time that a group around this process allows, rounded up."""
    limits: list[int] = []
    for files in _quota_files(root):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0 and period > 0:
                limits.append(math.ceil(quota / period))
    return min(limits, default=None)


def _quota_files(root: Path) -> Iterator[list[Path]]:
    """For each group that there may be, the files that hold its quota and its period."""
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for line in lines:
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:
            mounts = {""}
            names = ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mounts = {controllers, *_VERSION_1_MOUNTS}
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        innermost = Path(group.lstrip("/"))
        for mount in mounts:
            for folder in innermost, *innermost.parents:
                yield [root / "sys/fs/cgroup" / mount / folder / name for name in names]
