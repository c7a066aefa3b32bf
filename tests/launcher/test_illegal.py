# SPDX-License-Identifier: GPL-2.0-or-later
"""Which instructions are blamed for a SIGILL."""

from patches.machine import assemble
from rxe_flush.vm import illegal

from .support import LauncherTest

_DUMP = """\
[    3.3] CPU: 0 UID: 0 PID: 141 Comm: my test Tainted: G   OE  6.12.0 #1\r
[    3.3] RIP: 0033:0x55fcbe52813c\r
[    3.3] Code: {} <{:02x}> {} 90\r
"""


class Cause(LauncherTest):
    def setUp(self):
        super().setUp()
        self.console = self.folder / "console"
        self.console.touch()

    def explain(self, instruction, status=132, before="nop"):
        explain = illegal.watch(self.console)
        first, *rest = assemble(instruction + "\n")
        with self.console.open("a") as log:
            log.write(_DUMP.format(assemble(before + "\n").hex(" "), first,
                                   bytes([*rest, 0x90]).hex(" ")))
        return explain(status)

    def test_avx512_is_named_whatever_the_status(self):
        for code in ("vpxord %zmm0, %zmm0, %zmm0", "vmovdqu8 (%eax), %ymm16",
                     "vmovups %fs:8, %zmm1", "kmovw %eax, %k1",
                     "kmovq %rax, %k1", "kortestw %k1, %k1",
                     "kxnorw %k0, %k0, %k1", "kshiftlw $1, %k0, %k1"):
            self.assertIn("my test died of SIGILL at an AVX-512",
                          self.explain(code, status=8), code)
        self.assertEqual(self.explain("kmovw %eax, %k1", status=0), "")

    def test_nothing_else_is_called_avx512(self):
        self.explain("vpxord %zmm0, %zmm0, %zmm0")  # in an earlier job
        for code in ("vmovdqu (%rax), %ymm0", "vpmovzxbw (%r8), %ymm0",
                     "vpsrlvd (%rax), %ymm0, %ymm0", "mov (%rax), %eax",
                     "vpgatherdd %ymm1, (%rax, %ymm2), %ymm0", "ud2"):
            self.assertEqual(self.explain(code, status=139), "", code)
        self.assertIn("at a trap", self.explain("ud2"))
        self.assertIn("at the bytes 0f 01 e8 ", self.explain("serialize"))

    def test_signal_that_was_raised_again_has_no_certain_cause(self):
        self.assertIn("unknown place", self.explain("nop", before="syscall"))
        self.assertIn("unknown place", illegal.watch(self.console)(132))
