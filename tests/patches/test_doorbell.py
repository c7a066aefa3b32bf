# SPDX-License-Identifier: GPL-2.0-or-later
"""A store to a device, in the middle of a block of code."""

from .machine import MachineTest

_SLOT, _BAR = 4, 0xc0000000
_REGISTERS, _DOORBELLS = 0, 1


def _configure(offset, value):
    return f"""
        mov ${1 << 31 | _SLOT << 11 | offset}, %eax; mov $0xcf8, %dx
        out %eax, %dx; mov ${value}, %eax; mov $0xcfc, %dx; out %eax, %dx;"""


class Store(MachineTest):
    def unwinds(self, bar, *arguments):
        log = self.machine.folder / "blocks"
        self.machine.launch("-device", f"rxe-flush-pci,addr={_SLOT}", "-D",
                            log, *arguments)
        self.machine.run(_configure(0x10 + 4 * bar, _BAR) + _configure(4, 2))
        self.machine.hmp("log exec,guest_errors")
        self.assertEqual(self.machine.run(f"""
            mov ${_BAR}, %edi; mov $1, %eax; inc %eax
            movl $7, 0xff0(%rdi); inc %eax"""), 3)
        self.machine.hmp("log none")
        self.assertEqual(log.read_text().count("cannot write 0x7"), 1)
        return "rewound execution" in log.read_text()

    def test_to_a_doorbell_does_not_unwind(self):
        self.assertFalse(self.unwinds(_DOORBELLS))

    def test_to_a_register_unwinds(self):
        self.assertTrue(self.unwinds(_REGISTERS))

    def test_unwinds_if_instructions_are_counted(self):
        self.assertTrue(self.unwinds(_DOORBELLS, "-icount", "shift=0"))
