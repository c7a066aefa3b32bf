# SPDX-License-Identifier: GPL-2.0-or-later
"""Measuring what a leak would use up, and judging whether it grows."""

import os
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from rxe_flush.vm.node import Node

MIN_SAMPLES = 8


@dataclass
class Gauge:
    """The first quarter of the samples is warm-up, and is not judged."""

    name: str
    allowance: int
    samples: list[int] = field(default_factory=list)

    def _quarter(self, number: int) -> int:
        size = len(self.samples)
        return statistics.median_low(
            self.samples[size * number // 4:size * (number + 1) // 4])

    @property
    def early(self) -> int:
        return self._quarter(1)

    @property
    def late(self) -> int:
        return self._quarter(3)

    @property
    def flat(self) -> bool:
        return self.late - self.early <= self.allowance


def qemu_kib(smaps: str) -> int:
    """Return a process's own memory, less guest RAM and translated code.

    Those two fill up to fixed sizes. QEMU marks RAM as not to be copied to a
    child (`dc`), and the code is executable (`ex`).
    """
    mappings = re.findall(r"^Anonymous: +(\d+).*?^Swap: +(\d+).*?"
                          r"^VmFlags:(.*?)$", smaps, re.M | re.S)
    return sum(int(resident) + int(swapped)
               for resident, swapped, flags in mappings
               if not {"dc", "ex"} & set(flags.split()))


def guest_kib(info: str) -> int:
    """Return what is neither free nor a cache, from meminfo and zoneinfo."""
    kib = {name: int(value) for name, value
           in re.findall(r"^(\w+): +(\d+) kB", info, re.M)}
    # Free pages on the CPUs' own lists are missing from MemFree.
    listed = 4 * sum(map(int, re.findall(r"^ +count: +(\d+)", info, re.M)))
    caches = kib["Buffers"] + kib["Cached"] - kib["Shmem"]
    return (kib["MemTotal"] - kib["MemFree"] - listed - caches
            - kib["SReclaimable"])


class Watch:
    def __init__(self, node: Node) -> None:
        self._node = node
        self.gauges = (Gauge(f"{node.name} QEMU memory, KiB", 2048),
                       Gauge(f"{node.name} QEMU open files", 0),
                       Gauge(f"{node.name} guest memory, KiB", 1024))

    def sample(self) -> None:
        host, files, guest = (gauge.samples for gauge in self.gauges)
        process = f"/proc/{self._node.qemu.pid}"
        with open(f"{process}/smaps", errors="replace") as smaps:
            host.append(qemu_kib(smaps.read()))
        files.append(len(os.listdir(f"{process}/fd")))
        guest.append(guest_kib(self._node.run(
            ["cat", "/proc/meminfo", "/proc/zoneinfo"]).stdout))


def table(gauges: Sequence[Gauge]) -> str:
    row = "{:<26}{:>13}{:>13}{:>9}{:>9}  {}".format
    return "\n".join([
        row("Median of", "2nd quarter", "4th quarter", "Growth", "Allowed",
            "").rstrip(),
        *(row(it.name, it.early, it.late, it.late - it.early, it.allowance,
              "flat" if it.flat else "GROWS") for it in gauges)])
