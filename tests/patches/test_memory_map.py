# SPDX-License-Identifier: GPL-2.0-or-later
"""I/O through a TLB entry that is older than the memory map.

A CPU flushes its TLB some time after the map changes. SIDT makes two stores,
so one CPU can change the map and then use the old entry, with no race.
"""

from .machine import FREE, GIB, MachineTest

# The host bridge's configuration space, put after all else in the map.
_BRIDGE = 6 * GIB
_PAM = 0x91  # two bytes choose RAM or PCI for four ranges
_SCRATCH = 0x98
_UNIFORM, _STRIPED = 0x0000, 0x0303


def _configure(register, value):
    return f"""
        mov $0xcf8, %dx; mov ${1 << 31 | register}, %eax; out %eax, %dx
        mov $0xcfc, %dx; mov ${value}, %eax; out %eax, %dx"""


class StaleEntry(MachineTest):
    def setUp(self):
        super().setUp()
        self.machine.launch()
        self.machine.run(_configure(0x64, _BRIDGE >> 32)
                         + _configure(0x60, _BRIDGE & 0xffffffff | 1))

    def store_across(self, before, after):
        self.assertEqual(self.machine.run(f"""
            mov ${_BRIDGE}, %rdi
            movw ${before}, {_PAM}(%rdi)
            movw ${after}, {FREE}; mov ${0x5a << 40}, %rax
            mov %rax, {FREE + 2}; lidt {FREE}
            sidt {_PAM}(%rdi)
            movzbl {_SCRATCH}(%rdi), %eax"""), 0x5a)

    def test_map_shrinks(self):
        self.store_across(_STRIPED, _UNIFORM)

    def test_map_grows(self):
        self.store_across(_UNIFORM, _STRIPED)

    def test_next_instruction_sees_the_new_map(self):
        read_vendor = f"mov ${_BRIDGE}, %rdi; movzwl (%rdi), %eax"
        self.assertEqual(self.machine.run(read_vendor), 0x8086)
        self.assertNotEqual(
            self.machine.run(f"{_configure(0x60, 0)}; {read_vendor}"), 0x8086)
