# SPDX-License-Identifier: GPL-2.0-or-later
"""`rxe-flush crash-test`, on the log example and its faulty variants."""

import argparse
import contextlib
import io
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from rxe_flush import arguments
from rxe_flush.commands import crash_test
from rxe_flush.crash import junit, rig
from rxe_flush.errors import Timeout
from rxe_flush.vm.config import MIB, RXE_FLUSH, Config
from rxe_flush_dev.testing import tiers

from . import test_launcher
from .crash_support import install_logs, log_workload
from .harness import launcher

CHECK = "./log-check < /trial/node1.out"


class Search(unittest.TestCase):
    """The command's own search, on guests that are booted only once."""

    @classmethod
    def setUpClass(cls):
        share = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        install_logs(share)
        cls.rig = cls.enterClassContext(rig.assemble(Config(
            nics=(RXE_FLUSH, RXE_FLUSH), share=share, accel="tcg",
            qemu_src=tiers.qemu_source())))

    def search(self, workload, *options, check=CHECK):
        """Return the exit status, and keep the report in `printed`."""
        parser = argparse.ArgumentParser()
        crash_test.add_arguments(parser)
        args = parser.parse_args(["--workload", workload, "--check", check,
                                  *options])
        subject = crash_test.subject_of(args, arguments.guest_config(args))
        with (contextlib.redirect_stdout(io.StringIO()) as printed,
              contextlib.redirect_stderr(io.StringIO())):
            status = crash_test.search(self.rig, subject, args,
                                       junit.Suite("test"))
        self.printed = printed.getvalue()
        return status

    def assertCaught(self, finding, **variant):
        """The default search must find it: the test does not say where."""
        self.assertEqual(self.search(log_workload(20, **variant)), 1)
        self.assertRegex(self.printed, f"(?s)VIOLATION.*node0 lost.*{finding}")

    def test_log_passes(self):
        self.assertEqual(self.search(log_workload(20), "--points", "12"), 0)
        self.assertEqual(self.printed, "crash points: 12 passed, 0 failed\n")

    def test_no_flush(self):
        self.assertCaught("records 1 to 20 were acknowledged, but are lost",
                          options="--no-flush")

    def test_global_instead_of_persistent(self):
        self.assertCaught("records 1 to 20 were acknowledged, but are lost",
                          target="global-target", writer="global-writer")

    def test_range_8_bytes_short(self):
        self.assertCaught("offset 0x138, 8 bytes.*record 1 of 20 is damaged",
                          writer="short-writer")

    def test_tail_before_the_data_is_flushed(self):
        self.assertCaught(r"record (\d+) of \1 is damaged",
                          writer="early-tail-writer")

    def test_plain_tail_with_no_fence(self):
        self.assertCaught(r"record (\d+) of \1 is damaged",
                          writer="unfenced-writer")

    def test_plain_tail_with_a_fence(self):
        """At the very point where the other has just failed."""
        for writer, status in ("unfenced-writer", 1), ("fenced-writer", 0):
            self.assertEqual(self.search(
                log_workload(1, writer=writer), "--replay", "write=2,seed=3"),
                status)

    def test_acknowledged_before_the_flush_completes(self):
        self.assertCaught(r"records (\d+) to \1 were acknowledged",
                          writer="early-ack-writer")

    def test_other_target_with_an_endless_server(self):
        workload = ("if [ $RXF_NODE = 1 ]; then ./log-target; sleep 9999; "
                    "else ./log-writer node1 9 --no-flush; fi")
        self.assertEqual(self.search(
            workload, "--target", "node1", "--replay", "end",
            check="./log-check < /trial/node0.out"), 1)
        self.assertRegex(self.printed, "(?s)node1 lost.*records 1 to 9 were")

    def test_output_is_read_from_a_writer_that_has_not_ended(self):
        # Writing to a pipe, sed would keep its lines until it was killed.
        workload = log_workload(
            9, options="--no-flush | { cat; sleep 9999; } | sed s/^//")
        self.assertEqual(self.search(
            workload, "--wait-for", "0", "--replay", "end"), 1)
        self.assertIn("records 1 to 9 were acknowledged", self.printed)

    def test_only_pmem_and_the_folders_reach_the_check(self):
        workload = (
            "test ! -e /trial/$RXF_NODE || exit; "
            "touch /trial/$RXF_NODE /tmp/left /etc/left; sleep 4321 & "
            + log_workload(1))
        check = ("! ls -d /tmp/left && ! ls -d /etc/left && ! pgrep -x sleep "
                 "&& ls /trial/0 /trial/1 && echo durable 1 | ./log-check | "
                 "grep 'all 1 ' && test \"$(cat /trial/node1.out)\" = "
                 "'durable 1'")
        self.assertEqual(
            self.search(workload, "--replay", "end", check=check), 0)

    def test_failing_workload_is_no_pass(self):
        with self.assertRaisesRegex(
                rig.Inconclusive, "(?s)status 4 on node0, with no power.*why"):
            self.search("[ $RXF_NODE = 1 ] && sleep 999; echo why >&2; exit 4")

    def test_workload_with_no_crash_points_is_no_pass(self):
        with self.assertRaisesRegex(rig.Inconclusive, "no crash points"):
            self.search("true")

    def test_check_that_always_fails_is_no_violation(self):
        with self.assertRaisesRegex(
                rig.Inconclusive, "(?s)check exited with status 127, with no "
                "power failure.*absent: not found"):
            self.search(log_workload(1), check="absent")

    def test_endless_workload(self):
        with self.assertRaisesRegex(Timeout, "--wait-for"):
            self.search("sleep 9999", "--timeout", "0.1")


class Command(test_launcher.LauncherTest):
    def test_violation_report_replay_and_the_users_pmem(self):
        install_logs(self.folder)
        pmem, report = self.folder / "node0.pmem", self.folder / "junit.xml"
        guests = ["--share", self.folder, "--pmem", self.folder]
        self.assertEnded(launcher(
            "run", *guests, "--pmem-size", "32M", "--", "sh", "-c",
            "./log-target & ./log-writer node0 5"), 0)
        before = pmem.read_bytes()
        self.assertEqual(len(before), 32 * MIB)

        result = launcher(
            "crash-test", *guests, "--nodes", "1", "--junit", report,
            "--workload", "./log-target & ./short-writer node0 3",
            "--check", "./log-check < /trial/node0.out", cwd=self.folder)
        self.assertEnded(result, 1, "6 writes and 6 flushes",
                         "crash point 1 of 50")
        violation, summary = result.stdout.decode().rstrip().rsplit("\n", 1)
        self.assertRegex(violation, r"offset 0x\w+, \d+ bytes, written by QP")
        self.assertRegex(violation, "record 6 of 8 is damaged")
        suite = ElementTree.parse(report).find("testsuite")
        self.assertEqual(suite.find("*/failure").text, violation)
        self.assertEqual(
            summary, f"crash points: {int(suite.get('tests')) - 2} passed, "
            f"{suite.get('failures')} failed")

        again = subprocess.run(violation.splitlines()[-1], shell=True,
                               cwd=self.folder, capture_output=True,
                               timeout=600)
        self.assertEnded(again, 1, "crash point 1 of 1")
        self.assertEqual(*(re.findall("VIOLATION.*|offset .* bytes|record .*",
                                      text)
                           for text in (violation, again.stdout.decode())))
        self.assertTrue(pmem.read_bytes() == before)
