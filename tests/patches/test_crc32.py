# SPDX-License-Identifier: GPL-2.0-or-later
"""The CRC32 instruction computes CRC-32C."""

from .machine import FREE, MachineTest

_WIDTHS = {"b": 1, "w": 2, "l": 4, "q": 8}


class Crc32(MachineTest):
    def test_every_width_gives_the_check_value(self):
        """The value is that of RFC 3720, B.4, for 32 bytes that count up."""
        self.machine.ram[FREE:FREE + 32] = bytes(range(32))
        self.machine.launch()
        for suffix, width in _WIDTHS.items():
            into = "%rax" if width == 8 else "%eax"
            steps = "".join(f"crc32{suffix} {FREE + at}, {into};"
                            for at in range(0, 32, width))
            self.assertEqual(self.machine.run(
                f"mov $-1, %rax; {steps} xor $-1, %eax"), 0x46dd794e, suffix)

    def test_the_host_computes_it(self):
        log = self.machine.folder / "trace"
        self.machine.launch("-d", "trace:x86_host_crc32", "-D", log)
        self.machine.run("crc32w %bx, %eax")
        self.assertIn("16 bits", log.read_text())
