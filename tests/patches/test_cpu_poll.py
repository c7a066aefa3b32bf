# SPDX-License-Identifier: GPL-2.0-or-later
"""The word of a link that CPUs poll. Here the link's memory is also RAM."""

import os

from .machine import FREE, MachineTest

_WORD = 4  # of port 0's LinkPort
_ROUNDS = 10000


class Word(MachineTest):
    def launch(self, *arguments):
        if len(os.sched_getaffinity(0)) == 1:
            self.skipTest("with one core, CPUs poll no link")
        machine, wake = self.machine, os.eventfd(0)
        self.addCleanup(os.close, wake)
        machine.launch("-device", f"rxe-flush-link,id=link,wake-fds={wake},"
                       f"memory-fd={machine.ram_fd}", *arguments, fds=[wake])

    def test_is_answered_before_the_next_block(self):
        self.launch()
        self.machine.run(f"movl $1, {_WORD}")
        self.assertEqual(self.machine.run(f"mov {_WORD}, %eax"), 0)

    def check_computation(self):
        """Each block sets the word, and leaves a carry to the next one."""
        self.assertEqual(self.machine.run(f"""
            xor %eax, %eax
            mov ${_ROUNDS}, %ecx
        1:  cmp ${_ROUNDS // 2}, %ecx
            movl $1, {_WORD}
            jmp 2f
        2:  adc %rcx, %rax
            incq {FREE}
            movl $1, {_WORD}
            loop 1b"""), sum(n + (n < _ROUNDS // 2)
                             for n in range(1, _ROUNDS + 1)))
        self.assertEqual(self.machine.word(FREE), _ROUNDS)

    def test_no_block_is_skipped_or_repeated(self):
        self.launch()
        self.check_computation()

    def test_counted_instructions_still_run(self):
        self.launch("-icount", "shift=0")
        self.check_computation()
