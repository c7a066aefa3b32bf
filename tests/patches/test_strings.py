# SPDX-License-Identifier: GPL-2.0-or-later
"""REP MOVS and REP STOS do what they would one element at a time."""

import random
import re

from .machine import FREE, MIB, NVDIMM, PAGE, UNMAPPED, MachineTest, until

_SEED = 25
_SIZES = {"b": 1, "w": 2, "l": 4, "q": 8}
_AREA = 2 * MIB


def _operands(to, source, count):
    return f"mov ${to}, %rdi; mov ${source}, %rsi; mov ${count}, %rcx;"


class Strings(MachineTest):
    def test_a_helper_is_called(self):
        operations = self.machine.operations("xor %ecx, %ecx; rep movsb")
        self.assertIn("call rep_movs", operations)

    def test_copies_and_fills_are_as_one_at_a_time(self):
        machine, chance = self.machine.launch(), random.Random(_SEED)
        expected = bytearray(chance.randbytes(_AREA))
        machine.ram[FREE:FREE + _AREA] = expected
        for _ in range(150):
            name = chance.choice(["movs", "stos"])
            suffix, size = chance.choice([*_SIZES.items()])
            count = chance.choice([2, 9, 600, 65536]) + chance.randrange(4)
            step = chance.choice([size, size, size, -size])
            to = _AREA // 2 + chance.randrange(PAGE)
            source = to + chance.choice([-1, 1]) * chance.choice(
                [0, 1, 7, 8, 100, PAGE, chance.randrange(MIB // 4)])
            value = chance.choice([bytes(8), chance.randbytes(8)])
            for at in range(0, count * step, step):
                expected[to + at:to + at + size] = (
                    value[:size] if name == "stos"
                    else expected[source + at:source + at + size])
            code = f"""
                {_operands(FREE + to, FREE + source, count)}
                mov ${int.from_bytes(value, "little")}, %rax
                {"std" if step < 0 else "cld"}; rep {name}{suffix}; cld
                add %rsi, %rdi; lea (%rdi, %rcx), %rax"""
            moved = count * step * (2 if name == "movs" else 1)
            message = f"seed {_SEED}: {code}"
            self.assertEqual(machine.run(code), 2 * FREE + to + source + moved,
                             message)
            self.assertTrue(machine.ram[FREE:FREE + _AREA] == expected,
                            message)

    def test_a_fault_leaves_the_registers_at_its_element(self):
        """With no handler, the machine shuts down."""
        machine = self.machine
        machine.launch(*machine.nvdimm()).start(
            _operands(FREE, UNMAPPED - 804, 1000) + "rep movsq")
        until(lambda: machine.status() == "shutdown", "the fault")
        registers = dict(re.findall(r"(R..)=(\w+)",
                                    machine.hmp("info registers")))
        self.assertEqual([int(registers[name], 16) for name in ("RCX", "RDI")],
                         [900, FREE + 800])

    def test_code_that_is_overwritten_changes(self):
        machine = self.machine.launch()
        machine.define(FREE + 500, 1)
        machine.define(FREE + PAGE + 500, 2)
        self.assertEqual(machine.call(FREE + 500), 1)
        machine.run(_operands(FREE, FREE + PAGE, 1000) + "rep movsb")
        self.assertEqual(machine.call(FREE + 500), 2)

    def test_pmem_still_loses_what_was_copied(self):
        machine = self.machine
        machine.launch(*machine.nvdimm(), "-device", "rxe-flush-pci,id=nic")
        machine.run(_operands(NVDIMM, 0, 1000) + "mov $7, %al; rep stosb")
        self.assertEqual(machine.pmem.read_bytes()[:1000], b"\7" * 1000)
        machine.qmp("qom-set", path="/machine/peripheral/nic",
                    property="power-fail", value=True)
        self.assertEqual(machine.pmem.read_bytes()[:1000], bytes(1000))
