# SPDX-License-Identifier: GPL-2.0-or-later
"""Counted instructions: the TLB's size, and a device that drives the clock."""

import contextlib
import socket
import time

from rxe_flush.vm.lockstep import Lockstep

from .machine import ENTRY, FREE, PAGE, PAGE_TABLES, RESULT, MachineTest

_ICOUNT = "-icount", "shift=0,sleep=off"
_RDTSC = "rdtsc; shl $32, %rdx; or %rdx, %rax"
_PAGES = 1 << 14


def _ticks_of(source):
    return f"{_RDTSC}; mov %rax, %rsi; {source}; {_RDTSC}; sub %rsi, %rax"


def _touch(count):
    return f"""
        mov ${count}, %ecx; mov $0x40000000, %edi
    1:  mov (%rdi), %eax; add ${PAGE}, %edi; loop 1b"""


class Tlb(MachineTest):
    """The second GiB has large pages that all map the start of RAM."""

    def launch(self, *arguments):
        ram, accessed_page = self.machine.ram, 0xe3
        ram[FREE:FREE + PAGE] = accessed_page.to_bytes(8, "little") * 512
        ram[PAGE_TABLES + PAGE + 8:PAGE_TABLES + PAGE + 16] = (
            FREE | 0x63).to_bytes(8, "little")
        self.machine.launch(*arguments)

    def is_evicted(self):
        """Whether a walk sets the accessed bit again, 4096 pages later."""
        return not self.machine.run(f"""
            mov %cr3, %rax; mov %rax, %cr3
            mov 0x40000000, %eax
            andb $~0x20, {FREE}
            mov $0x40200000, %edi; mov $4096, %ecx
        1:  mov (%rdi), %eax; add ${PAGE}, %edi; loop 1b
            mov 0x40000000, %eax
            movzbl {FREE}, %eax; not %eax; and $0x20, %eax""")

    def fill_again_and_again(self):
        self.machine.run(f"""
            mov $10, %esi
        2:  {_touch(_PAGES)}
            mov %cr3, %rax; mov %rax, %cr3
            dec %esi; jnz 2b""")

    def test_size_does_not_depend_on_the_past(self):
        self.launch(*_ICOUNT)
        self.assertTrue(self.is_evicted())
        self.fill_again_and_again()
        self.assertTrue(self.is_evicted())

    def test_still_grows_without_icount(self):
        self.launch()
        self.assertTrue(self.is_evicted())
        self.fill_again_and_again()
        self.assertFalse(self.is_evicted())


class Undriven(MachineTest):
    def test_idle_clock_still_leaps(self):
        """The ACPI timer counts while the CPU is halted."""
        self.machine.launch(*_ICOUNT, "-rtc", "base=2000-01-01,clock=vm")
        self.machine.start("hlt")
        deadline = time.monotonic() + 60
        while self.machine.qmp("qom-get", path="/machine",
                               property="rtc-time")["tm_min"] < 5:
            self.assertLess(time.monotonic(), deadline)

    def test_pause_goes_on(self):
        self.machine.launch()
        self.assertEqual(self.machine.run("pause; mov $7, %eax"), 7)


class _Silence:
    def lose(self):
        pass


class Driven(MachineTest):
    def setUp(self):
        super().setUp()
        self.clock = self.enterContext(contextlib.closing(Lockstep()))
        ours, theirs = map(self.enterContext, socket.socketpair())
        self.machine.launch(
            *_ICOUNT, "-seed", "1", "-chardev", "lockstep,id=port", "-device",
            f"lockstep,id=it,port=port,memory-fd={self.clock.fds[0]},"
            f"control-fd={theirs.fileno()}",
            fds=[*self.clock.fds, theirs.fileno()])
        self.clock.attach(0, ours, _Silence())

    def run_code(self, source):
        self.machine.start(source)
        self.clock.sleep(0.001)
        self.assertEqual(self.machine.word(ENTRY), 0)
        return self.machine.word(RESULT)

    def test_clock_moves_only_in_a_step(self):
        for step in range(3):
            self.machine.status()
            self.assertAlmostEqual(self.run_code(_RDTSC), step * 10**6,
                                   delta=100)

    def test_pause_lets_time_pass(self):
        self.assertEqual(self.run_code(_ticks_of("pause"))
                         - self.run_code(_ticks_of("nop")), 40)

    def test_seed_restarts_rdrand(self):
        def draw(seed):
            self.machine.qmp("qom-set", path="it", property="seed", value=seed)
            return self.run_code("rdrand %rax")

        first = draw(5)
        self.assertNotEqual(draw(6), first)
        self.assertEqual(draw(5), first)
