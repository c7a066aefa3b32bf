# SPDX-License-Identifier: GPL-2.0-or-later
"""An indirect jump reaches the code that is at its address now."""

import struct

from .machine import (FREE, MIB, PAGE, PAGE_TABLES, UNMAPPED, MachineTest,
                      assemble, until)

_TABLE, _LARGE = 0x63, 0xe3  # present, writable, accessed and dirty
_DIRECTORY, _LEAVES = FREE, FREE + PAGE
_OLD, _NEW = FREE + 2 * MIB, FREE + 4 * MIB


def _calls(address):
    """The first two translate it and fill the cache, which the third uses."""
    return f"mov ${address}, %rdi; call *%rdi; call *%rdi; call *%rdi;"


class Remapping(MachineTest):
    """UNMAPPED is mapped to _OLD, and then to _NEW."""

    def setUp(self):
        super().setUp()
        self.store(PAGE_TABLES + PAGE + 8 * 8, _DIRECTORY | _TABLE)
        self.store(_DIRECTORY, _LEAVES | _TABLE)
        self.store(_LEAVES, _OLD | _TABLE)
        self.store(_LEAVES + 8, _OLD + PAGE | _TABLE)

    def store(self, address, value):
        struct.pack_into("<Q", self.machine.ram, address, value)

    def check(self, offset, entry, value, flush):
        for base, result in (_OLD, 1), (_NEW, 2):
            code = assemble(f"mov ${result}, %eax; ret\n")
            self.machine.ram[base + offset:base + offset + len(code)] = code
        calls = _calls(UNMAPPED + offset)
        self.assertEqual(self.machine.launch().run(f"""
            {calls}; mov %eax, %edx
            mov ${UNMAPPED}, %rsi; movq ${value}, {entry}; {flush}
            call *%rdi; imul $10, %edx; add %edx, %eax"""), 12)

    def test_all_of_a_large_page(self):
        self.store(_DIRECTORY, _OLD | _LARGE)
        self.check(100 * PAGE, _DIRECTORY, _NEW | _LARGE, "invlpg (%rsi)")

    def test_a_small_page(self):
        self.check(0, _LEAVES, _NEW | _TABLE, "invlpg (%rsi)")

    def test_the_second_page_of_a_block(self):
        self.check(PAGE - 1, _LEAVES + 8, _NEW + PAGE | _TABLE,
                   f"invlpg {PAGE}(%rsi)")

    def test_new_tables(self):
        self.check(0, _LEAVES, _NEW | _TABLE, "mov %cr3, %rax; mov %rax, %cr3")


class Targets(MachineTest):
    def setUp(self):
        super().setUp()
        self.machine.launch().define(FREE, 1)

    def assert_faults(self, source):
        """With no handler, that shuts the machine down."""
        self.machine.start(source)
        until(lambda: self.machine.status() == "shutdown", "the fault")

    def test_rewritten_code(self):
        self.assertEqual(self.machine.run(
            f"{_calls(FREE)}; movb $2, 1(%rdi); call *%rdi"), 2)

    def test_that_share_an_entry(self):
        other = FREE ^ 0x10001
        self.machine.define(other, 2)
        self.assertEqual(self.machine.run(f"""
            {_calls(FREE)}; mov ${other}, %rdi; call *%rdi"""), 2)

    def test_with_other_flags(self):
        self.assert_faults("""
            lea 1f(%rip), %rdi; call *%rdi; call *%rdi; call *%rdi
            mov %cr0, %rax; or $8, %eax; mov %rax, %cr0  /* no SSE */
            call *%rdi; ret
        1:  pxor %xmm0, %xmm0""")

    def test_with_a_new_breakpoint(self):
        self.assert_faults(f"""
            {_calls(FREE)}; mov %rdi, %dr0; mov $1, %eax; mov %rax, %dr7
            call *%rdi""")


class Inline(MachineTest):
    def test_a_return_can_skip_the_helper(self):
        self.assertRegex(self.machine.operations(""),
                         r"(?s)goto_ptr.*call lookup_tb_ptr")
