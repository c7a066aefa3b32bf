# SPDX-License-Identifier: GPL-2.0-or-later
"""The instructions that the model of persistence observes."""

from .machine import FREE, NVDIMM, UNMAPPED, MachineTest, until

_APIC_VERSION = 0xfee00030
_WRITE_BACKS = ["clflush (%rdi)", "clflushopt (%rdi)", "clwb (%rdi)"]
# Each stores rax at rdi, given that xmm0 holds it and xmm1 is all ones.
_STORES = ["mov %rax, (%rdi)", "movnti %rax, (%rdi)", "movntdq %xmm0, (%rdi)",
           "movntps %xmm0, (%rdi)", "maskmovdqu %xmm1, %xmm0",
           "mov %rax, %rdx; xchg %rdx, (%rdi)", "lock or %rax, (%rdi)"]


class Instructions(MachineTest):
    def setUp(self):
        super().setUp()
        self.machine.launch(*self.machine.nvdimm(),
                            "-device", "rxe-flush-pci,id=nic")

    def test_only_a_line_that_was_written_back_survives(self):
        machine = self.machine
        machine.run(f"""
            mov ${NVDIMM}, %rdi
            movb $1, (%rdi); movb $2, 64(%rdi); movb $3, 128(%rdi)
            clwb 64(%rdi); sfence""")
        machine.qmp("qom-set", path="/machine/peripheral/nic",
                    property="power-fail", value=True)
        self.assertEqual(machine.pmem.read_bytes()[:192:64], b"\0\2\0")

    def test_stores_and_flags_are_as_with_no_observer(self):
        """The carry flag, set at the start, is added at the end."""
        for base in FREE, NVDIMM:
            for line, store in enumerate(_STORES):
                with self.subTest(base=base, store=store):
                    self.assertEqual(self.machine.run(f"""
                        mov ${base + 64 * line}, %rdi
                        mov $1000, %eax; movq %rax, %xmm0
                        pcmpeqb %xmm1, %xmm1
                        {store}
                        cmp $1001, %eax
                        {"; ".join(_WRITE_BACKS)}; sfence; mfence; wbinvd
                        adc (%rdi), %rax"""), 2001)

    def test_code_in_pmem_can_change(self):
        for value in 1, 2, 3:
            self.machine.define(NVDIMM, value)
            self.assertEqual(self.machine.call(NVDIMM), value)

    def test_write_back_of_a_register_does_nothing(self):
        read = f"mov ${_APIC_VERSION}, %edi; mov (%rdi), %eax"
        self.assertEqual(self.machine.run("; ".join([read, *_WRITE_BACKS])),
                         self.machine.run(read))

    def test_write_back_of_an_unmapped_line_faults(self):
        """As on hardware. With no handler, that shuts the machine down."""
        self.machine.start(f"mov ${UNMAPPED}, %rdi; clwb (%rdi)")
        until(lambda: self.machine.status() == "shutdown", "the fault")
