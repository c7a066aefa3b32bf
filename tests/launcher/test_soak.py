# SPDX-License-Identifier: GPL-2.0-or-later
"""The soak must be able to see a leak."""

import mmap
import unittest
from pathlib import Path

from rxe_flush_dev.soak import memory

MEMINFO = """\
MemTotal:        1000000 kB
MemFree:          {free} kB
Buffers:             100 kB
Cached:            {cached} kB
Shmem:              {shmem} kB
SReclaimable:       5000 kB
    cpu: 0
              count: {listed}
"""


def guest_kib(free=900000, cached=50000, shmem=1000, listed=0):
    return memory.guest_kib(MEMINFO.format(**locals()))


class Verdict(unittest.TestCase):
    def flat(self, samples):
        return memory.Gauge("", 10, list(samples)).flat

    def test_steady_growth_fails(self):
        self.assertFalse(self.flat(range(40)))
        self.assertFalse(self.flat(range(0, 80, 10)))

    def test_warming_up_and_a_spike_pass(self):
        self.assertTrue(self.flat([0] * 10 + [500] * 28 + [900, 505]))


class Measures(unittest.TestCase):
    def growth(self, advice):
        smaps = Path("/proc/self/smaps")
        before = memory.qemu_kib(smaps.read_text())
        with mmap.mmap(-1, 16 << 20, mmap.MAP_PRIVATE) as area:
            area.madvise(advice)
            for offset in range(0, len(area), mmap.PAGESIZE):
                area[offset] = 1
            return round((memory.qemu_kib(smaps.read_text()) - before) / 16384)

    def test_host_counts_the_heap_but_not_guest_ram(self):
        self.assertEqual(self.growth(mmap.MADV_NORMAL), 1)
        self.assertEqual(self.growth(mmap.MADV_DONTFORK), 0)

    def test_guest_counts_lost_pages_but_not_caches(self):
        base = guest_kib()
        self.assertEqual(guest_kib(free=899600), base + 400)
        self.assertEqual(guest_kib(free=899600, cached=50400), base)
        self.assertEqual(guest_kib(free=899600, listed=100), base)
        self.assertEqual(guest_kib(free=899600, cached=50400, shmem=1400),
                         base + 400)
