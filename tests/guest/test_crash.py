# SPDX-License-Identifier: GPL-2.0-or-later
"""`rxe-flush crash-test`, on the log example and its faulty variants."""

import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from rxe_flush import host
from rxe_flush.crash.trial import Inconclusive
from rxe_flush.errors import Timeout
from rxe_flush.paths import ROOT
from rxe_flush.vm.config import MIB

from . import crash_support as support
from . import test_launcher
from .crash_support import OWN_CHECK, install_logs, line_of, log_workload
from .harness import launcher
from .test_own_software import HOST_PACKAGES

_LOCAL = "[ $RXF_NODE = 1 ] || ./cpu-log stored none 2"


def _sources(report):
    return re.findall(r"(?m)^    offset (\w+), .*\n      (.*)", report)


class Search(support.SearchTest):
    def test_bugs_of_the_nic(self):
        self.assertVerdicts(support.REMOTE | support.OUR_NIC, 6)

    def test_bugs_of_the_cpu(self):
        self.assertVerdicts(support.LOCAL, 6)

    def test_bugs_of_both(self):
        self.assertVerdicts(support.MIXED, 6)

    def test_lines_of_lost_posts(self):
        self.search(log_workload(2, options="--no-flush"), "--replay", "end")
        tail, record, call = (
            line_of(support.EXAMPLE / "log-writer.c", text) for text in
            ("ibv_wr_atomic_write(", "ibv_wr_rdma_write(", "post_append(n)"))
        self.assertEqual(_sources(self.printed), [
            ("0x0", f"ATOMIC WRITE posted by node1 at {tail} from {call}"),
            ("0x40", f"WRITE posted by node1 at {record} from {call}")])
        trace = re.search("trace is (.*)", self.printed)[1]
        self.assertIn('"name":"power failure"', Path(trace).read_text())

    def test_lines_of_lost_stores(self):
        """A copy is stored by the C library, whose caller is to blame."""
        for source, bug, offset, *texts in (
                ("stored", "tail", "0x0", "__atomic_store_n(", "append(log)"),
                ("copied", "record", "0x40", "copy(record,", "put_record(log,",
                 "append(log)")):
            self.search(f"./cpu-log {source} {bug} 2", "--on", "0", "--check",
                        OWN_CHECK, "--replay", "end")
            lines = [line_of(ROOT / "tests/guest/cpu-log.c", text)
                     for text in texts]
            self.assertEqual(_sources(self.printed),
                             [(offset, f"stored at {' from '.join(lines)}")])

    def test_replay_with_a_target_that_polls(self):
        self.assertReplaysAlike(3)

    def test_time_goes_back_with_the_rest(self):
        """The check starts from the same moment as the workload did."""
        uptime = "$(tr -d . < /proc/uptime | cut -d' ' -f1)"
        # On a starved host the check may be slower to start than the sleep.
        self.assertIn(0, (self.search(
            f"[ $RXF_NODE = 1 ] || {{ sleep {seconds}; echo {uptime}; }}; "
            f"{_LOCAL}", "--wait-for", "0", "--replay", "end", "--check",
            f"[ {uptime} -lt $(head -1 /trial/node0.out) ]")
            for seconds in (3, 30)))

    def test_coverage(self):
        self.assertEqual(self.search(_LOCAL, "--wait-for", "0", "--seeds", "1",
                                     "--check", OWN_CHECK), 0)
        self.assertIn("0 writes, 0 flushes and 4 fences", self.said)
        self.assertIn("covered 5 of 5 places, and 4 of the 4 at", self.said)

    def test_second_failure_in_recovery(self):
        """This check appends, with a bug that only a failure can show."""
        options = (_LOCAL, "--wait-for", "0", "--check",
                   f"{OWN_CHECK} && ./cpu-log stored fence 4")
        self.assertPasses(2, *options)
        self.assertEqual(self.search(*options, "--fail-recovery"), 1)
        self.assertRegex(self.printed, "(?s)again in recovery before fence.*"
                         "and then lost.*output of recovery.*is damaged")
        point = re.search(r"--replay (\S+\+fence\S+)", self.printed)[1]
        self.assertEqual(self.search(*options, "--replay", point), 1)

    def test_living_peer_repairs_the_log(self):
        workload = (
            "if [ $RXF_NODE = 0 ]; then ./log-target; else "
            "./log-writer node0 3 --no-flush; "
            "(until [ -e /trial/help ]; do sleep 0.05; done; "
            "./log-writer node0 3) & fi")
        check = f": > /trial/help; ./log-target && {support.CHECK}"
        self.assertEqual(self.search(workload, "--check", check, "--replay",
                                     "end", "--keep-peers"), 0, self.printed)
        self.assertIn("1 of 1 had volatile data", self.said)

    def test_plain_tail_with_a_fence(self):
        """At the very point where the other has just failed."""
        for writer, status in ("unfenced-writer", 1), ("fenced-writer", 0):
            self.assertEqual(self.search(
                log_workload(1, writer=writer), "--replay", "write=2,seed=3"),
                status)

    def test_other_target_with_an_endless_server(self):
        workload = ("if [ $RXF_NODE = 1 ]; then ./log-target; sleep 9999; "
                    "else ./log-writer node1 9 --no-flush; fi")
        self.assertEqual(self.search(
            workload, "--target", "node1", "--replay", "end",
            "--check", OWN_CHECK), 1)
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
            self.search(workload, "--replay", "end", "--check", check), 0)

    def test_workload_that_prints_much(self):
        """Linux gives up on an interrupt after 100,000 that it cannot use.

        It forgets them in any pause, so it must count none at all.
        """
        self.assertEqual(self.search(
            f"{_LOCAL}; seq 60000; ! grep 'unhandled [^0]' /proc/irq/*/spur*",
            "--on", "0", "--replay", "end", "--check",
            "tail -1 /trial/node0.out | grep 60000 && ! ls /trial/node1.out"),
            0)

    def test_check_draws_other_random_numbers(self):
        draw = "cat /proc/sys/kernel/random/uuid"
        self.assertEqual(self.search(
            f"{draw}; {_LOCAL}", "--on", "0", "--replay", "end", "--check",
            f"! grep $({draw}) /trial/node0.out"), 0)

    def test_power_failure_releases_the_targets_locks(self):
        self.assertEqual(self.search(
            f"exec 3> lock; flock -n 3 || exit; sleep 999 & {_LOCAL}", "--on",
            "0", "--replay", "end", "--check", "flock -n lock true"), 0)

    def test_failing_workload_is_no_pass(self):
        with self.assertRaisesRegex(
                Inconclusive, "(?s)status 4 on node0, with no power.*why"):
            self.search("[ $RXF_NODE = 1 ] && sleep 999; echo why >&2; exit 4")

    def test_workload_with_no_crash_points_is_no_pass(self):
        with self.assertRaisesRegex(Inconclusive, "no crash points"):
            self.search("true")

    def test_check_that_always_fails_is_no_violation(self):
        with self.assertRaisesRegex(
                Inconclusive, "(?s)check exited with status 127, with no "
                "power failure.*absent: not found"):
            self.search(log_workload(1), "--check", "absent")

    def test_endless_workload(self):
        with self.assertRaisesRegex(Timeout, "--wait-for"):
            self.search("sleep 9999", "--timeout", "0.1")


class SoftRoceTarget(support.SearchTest):
    guests = ("--nic", "soft-roce,rxe-flush")

    def test_verdicts(self):
        self.assertVerdicts({name: support.REMOTE[name]
                             for name in ("correct", "no FLUSH")}, 4)


class Fabric(support.SearchTest):
    guests = ("--rails", "2", "--cpus", "2", "--memory", "512M")

    def test_each_trial_starts_undisturbed(self):
        workload = (
            "if [ $RXF_NODE = 1 ]; then sleep 9999; fi; "
            "! rxe-flush status | grep -E '^ *(partition|fault) ' && "
            "! rxe-flush node kill 0 && rxe-flush node kill 1 && "
            "rxe-flush node boot 1 && ping -c1 -w60 node1.1 > /dev/null && "
            "rxe-flush partition 0 1 && rxe-flush node pause 1 && "
            "rxe-flush fault node0.1:drop=1%,address-lost=on && "
            "./cpu-log stored none 1")
        self.assertPasses(2, workload, "--wait-for", "0", "--check", OWN_CHECK)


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
            "--save", self.folder / "kept, é",
            "--workload", "./log-target & ./short-writer node0 3",
            "--check", "./log-check < /trial/node0.out", cwd=self.folder)
        self.assertEnded(result, 1, "6 writes, 6 flushes and 0 fences",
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

        recheck = subprocess.run(violation.splitlines()[-3], shell=True,
                                 cwd=self.folder, capture_output=True,
                                 timeout=600)
        self.assertEnded(recheck, 1)
        self.assertIn(b"record 6 of 8 is damaged", recheck.stdout)
        self.assertTrue(pmem.read_bytes() == before)

    def test_root_variables_shares_and_keep(self):
        host.require(HOST_PACKAGES)
        data, name = self.folder / "data", f"crash-{os.getpid()}"
        data.mkdir()
        subprocess.run(["gcc", "-o", data / "cpu-log", "-D_GNU_SOURCE", "-I",
                        support.EXAMPLE, ROOT / "tests/guest/cpu-log.c"],
                       check=True)

        def join(command, *arguments):
            return subprocess.run([ROOT / "rxe-flush", command, "--name", name,
                                   *arguments], capture_output=True)

        self.addCleanup(join, "down")
        result = launcher(
            "crash-test", "--nodes", "1", "--pmem-size", "32M", "--root", "/",
            "--share", f"{data}:/data", "--env", "COUNT=3", "--keep",
            "--name", name, "--replay", "end",
            "--workload", "/data/cpu-log stored tail $COUNT", "--check",
            "[ ! -e checked ] && touch checked", cwd=self.folder)
        self.assertEnded(result, 1, "0 flushes and 3 fences", "still up")
        self.assertTrue((self.folder / "checked").exists())
        self.assertEnded(join("exec", "--", "cat", "/trial/node0.out"), 0)
