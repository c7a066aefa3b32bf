# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests' output, kernel complaints, and the counting of test cases."""

import contextlib
import io
import unittest

from rxe_flush.streams import Output
from rxe_flush.vm import standing
from rxe_flush.vm.console import Console
from rxe_flush_dev.testing import programs, pyunit
from rxe_flush_dev.testing.report import Report

from .support import LauncherTest

_GLIB_PROGRAM = """
case "$1 $3" in
"-l ") printf '%s\\n' /good /skipped /crash /leak /silent ;;
*/good) echo "ok 1 /good" ;;
*/skipped) echo "ok 1 /skipped # SKIP no device" ;;
*/crash) kill -ABRT $$ ;;
*/leak) echo "ok 1 /leak"; exit 23 ;;
esac
"""


class Standing(unittest.TestCase):
    def test_of_many_qps_the_failed_and_waiting_come_first(self):
        qps = [{"qp": number, "type": "RC", "state": "RTS", "dest-qp": 0,
                "in-flight": 0} for number in range(1000)]
        qps[900] |= {"state": "ERR", "last-error": "why"}
        qps[800] |= {"in-flight": 2, "dest-qp": 17}
        lines = standing.qp_lines(qps)
        self.assertEqual(
            [*lines[:2], *lines[40:]],
            ["QP 0x384: RC in ERR; why",
             "QP 0x320: RC in RTS, to QP 0x11, 2 in flight",
             "and 960 more in RTS"])

    def test_wait_with_no_timeout_is_named(self):
        waiting = {"qp": 2, "type": "RC", "state": "RTS", "dest-qp": 0,
                   "in-flight": 1, "timeout": 0, "rnr-wait": False,
                   "unacked-psn": 5, "send-psn": 6}
        others = [waiting | {"qp": 1} | change for change in (
            {"timeout": 14}, {"rnr-wait": True}, {"unacked-psn": 6},
            {"type": "UC"}, {"state": "ERR"})]
        self.assertEqual(["its timeout is 0" in line for line
                          in standing.qp_lines([*others, waiting])],
                         [True] + [False] * len(others))


class Streams(LauncherTest):
    def written(self, prefix, *pieces):
        with (self.folder / "out").open("wb") as file:
            output = Output(file.fileno(), prefix)
            for piece in pieces:
                output(piece)
            output.finish()
        return (self.folder / "out").read_bytes()

    def test_one_node_is_exact(self):
        self.assertEqual(self.written("", b"\xff\r\n", b"\0"), b"\xff\r\n\0")

    def test_prefix_goes_on_whole_lines(self):
        self.assertEqual(self.written("[n] ", b"a", b"b\n\nc"),
                         b"[n] ab\n[n] \n[n] c\n")

    def test_complaint_is_found_once_its_line_is_whole(self):
        console = Console(self.folder / "console")
        with console.path.open("ab", buffering=0) as log:
            log.write(b"[    0.5] no WARNING: here\r\n[    2.0] WARN")
            self.assertEqual(console.new_complaint(), [])
            log.write(b"ING: CPU: 0\r\n")
        for take in False, True:
            self.assertEqual(console.new_complaint(take),
                             ["[    2.0] WARNING: CPU: 0"])
        self.assertEqual(console.new_complaint(), [])

    def test_complaint_comes_with_the_lines_that_lead_to_it(self):
        lines = ["[    9.0] irq 28: nobody cared", "[    9.1] Call Trace:"]
        console = Console(self.folder / "console")
        console.path.write_text("\n".join(["[    1.0] old", *lines, ""]))
        self.assertEqual(console.new_complaint(), lines)

    def test_complaint_may_name_its_caller(self):
        console = Console(self.folder / "console")
        console.path.write_text("[    2.0][  T12] BUG: KASAN\n")
        self.assertEqual(len(console.new_complaint()), 1)


class Counting(LauncherTest):
    def totals(self, run, filters=()):
        report = Report(filters)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            run(report)
            status = report.finish()
        return status, printed.getvalue().splitlines()[-1]

    def run_glib(self, report):
        programs.run_glib_tests(report, "x", ["sh", "-c", _GLIB_PROGRAM, "sh"],
                                {})

    def test_glib_cases(self):
        self.assertEqual(self.totals(self.run_glib), (1, "1 passed, 3 failed"))

    def test_filter(self):
        self.assertEqual(self.totals(self.run_glib, ["good"]),
                         (0, "1 passed, 0 failed"))

    def test_skips_alone_are_no_success(self):
        self.assertEqual(self.totals(self.run_glib, ["skipped"]),
                         (1, "0 passed, 0 failed"))

    def test_python_cases(self):
        class Sample(unittest.TestCase):
            def test_good(self):
                self.assertTrue(True)

            def test_skipped(self):
                self.skipTest("no device")

            def test_two_bad_parts(self):
                for part in range(2):
                    with self.subTest(part):
                        self.fail()

            def test_bad_cleanup(self):
                self.addCleanup(self.fail)

        suite = unittest.defaultTestLoader.loadTestsFromTestCase(Sample)
        self.assertEqual(
            self.totals(lambda report: suite.run(pyunit.Result(report, "x"))),
            (1, "1 passed, 2 failed"))

    def test_two_processes_run_each_claimed_case_once(self):
        claims = pyunit.Claims()

        def work(report):
            for number in range(200):
                if claims.take(number):
                    report.passed(str(number))

        def run(report):
            with report.apart("x", work):
                work(report)

        self.assertEqual(self.totals(run), (0, "200 passed, 0 failed"))
