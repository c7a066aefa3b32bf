# SPDX-License-Identifier: GPL-2.0-or-later
"""Verbs that fail on demand. The programs' side is in failure.c."""

from rxe_flush.vm.config import RXE_FLUSH

from . import verbs
from .harness import GuestTest, guests, launcher


class Failure(GuestTest):
    config = guests(RXE_FLUSH)

    def setUp(self):
        super().setUp()
        self.node = self.nodes[0]
        self.addCleanup(self.node.clear_faults)
        self.parts = self.program("tests/guest/failure.c",
                                  verbs.FOLDER / "cases.c",
                                  verbs.FOLDER / "lib.c")

    def test_each_kind(self):
        for part, faults in {
                "third_registration": dict(fail="reg_mr", nth=3),
                "first_qp": dict(fail="create_qp", nth=1),
                "first_change_of_state": dict(fail="modify_qp", nth=1),
                "first_receive": dict(fail="post_recv", nth=1),
                "second_write_completes_in_error": dict(
                    status="IBV_WC_REM_ACCESS_ERR", opcode="write", nth=2),
        }.items():
            with self.subTest(part):
                self.node.fault(**faults)
                self.node.run([self.parts, part])
            self.node.clear_faults()

    def test_a_post_of_a_running_program(self):
        job = self.node.start([self.parts, "second_send"],
                              keep_input_open=True)
        job.wait_for_output("step 0")
        self.node.fault(fail="post_send", nth=2)
        job.write(b"\n")
        job.wait()

    def test_the_stock_provider_cannot_refuse_a_post(self):
        result = launcher("run", "--provider=stock", "--fault=fail=post_send",
                          "--", "true")
        self.assertIn(b"only our own provider", result.stderr)
        self.assertNotEqual(result.returncode, 0)
