# SPDX-License-Identifier: GPL-2.0-or-later
"""What this host can do at best, and what a QEMU process takes from it."""

import ctypes
import os
import platform
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rxe_flush.vm.config import MIB

_SECONDS = 0.5


def _rate(action: Callable[[], object]) -> float:
    start, count = time.monotonic(), 0
    while (elapsed := time.monotonic() - start) < _SECONDS:
        action()
        count += 1
    return count / elapsed


def memcpy() -> float:
    """Return MiB/s, for copies of 1 MiB."""
    source, target = (ctypes.create_string_buffer(os.urandom(MIB))
                      for _ in range(2))
    return _rate(lambda: ctypes.memmove(target, source, MIB))


def appends(folder: Path) -> float:
    """Return the MiB/s at which a new file grows."""
    data = bytes(MIB)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        return _rate(lambda: file.write(data))


def syncs(folder: Path) -> float:
    """Return how often a second 4 KiB can be overwritten and synced."""
    def commit() -> None:
        os.pwrite(file.fileno(), os.urandom(4096), 0)
        os.fdatasync(file.fileno())

    with tempfile.TemporaryFile(dir=folder) as file:
        return _rate(commit)


def cpu_seconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in
               Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def description() -> dict[str, object]:
    models = re.findall(r"^model name\s*: (.*)",
                        Path("/proc/cpuinfo").read_text(), re.M)
    return {"cpu": models[0] if models else platform.machine(),
            "cores": len(os.sched_getaffinity(0)),
            "kernel": platform.release()}
