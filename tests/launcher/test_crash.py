# SPDX-License-Identifier: GPL-2.0-or-later
"""The parts of power failures and faults that need no guest."""

import os
import unittest
from xml.etree import ElementTree

from rxe_flush.crash import junit, plan
from rxe_flush.vm.refusals import Refusals

from .support import LauncherTest


class Plan(unittest.TestCase):
    def test_every_place_gets_every_seed_once(self):
        points = plan.choose(3, 2, 100, 4)
        self.assertEqual((len(points), len(set(points))), (24, 24))
        self.assertEqual(
            sorted((p.kind, p.number) for p in points if not p.seed),
            [("end", 0), ("flush", 1), ("flush", 2), ("write", 1),
             ("write", 2), ("write", 3)])
        self.assertEqual(len({p.seed for p in points}), 1 + 18)

    def test_few_points_cover_both_kinds_and_the_whole_run(self):
        points = plan.choose(10**9, 10**9, 50, 4)
        self.assertEqual(points, plan.choose(10**9, 10**9, 50, 4))
        self.assertEqual(len({(p.kind, p.number) for p in points}), 50)
        for kind in ("write", "flush"):
            mine = [p for p in points if p.kind == kind]
            self.assertEqual({bool(p.seed) for p in mine}, {False, True})
            self.assertEqual({p.number % 2 for p in mine}, {0, 1})
            self.assertEqual({p.number * 4 // 10**9 for p in mine},
                             {0, 1, 2, 3})

    def test_replay_argument_round_trips(self):
        for point in plan.choose(2, 2, 100, 2):
            self.assertEqual(plan.crash_point(point.argument), point)


class Reports(LauncherTest):
    def test_junit_holds_any_output(self):
        suite = junit.Suite("s")
        suite.add("good")
        suite.add("bad", junit.FAILURE, "<\x1b\0&>\nmore")
        suite.write(self.folder / "x")
        read = ElementTree.parse(self.folder / "x").find("testsuite")
        self.assertEqual(
            [read.get(name) for name in ("tests", "failures", "errors")],
            ["2", "1", "0"])
        self.assertEqual(read.find("*/failure").text, "<\ufffd\ufffd&>\nmore")

    def test_refusals_are_bounded(self):
        refusals = Refusals("rxf0")
        with os.fdopen(refusals.fd, "w") as log:
            log.write("another device's line\n")
            log.writelines(f"rxf0: {n}\n" for n in range(100_000))
        lines = refusals.lines()
        self.assertEqual((len(lines), lines[0], lines[10], lines[-1]),
                         (21, "0", "... 99980 more ...", "99999"))


class Refused(LauncherTest):
    def test_faults_and_platforms(self):
        self.assertRunRefused("--fault: no node has", "--nic", "soft-roce",
                              "--fault", "drop=1%")
        self.assertRunRefused("unknown platform", "--platform", "adr")

    def test_power_fail(self):
        self.assertRunRefused("needs --pmem", "--power-fail")
        options = ["--pmem", "p", "--power-fail"]
        self.assertRunRefused("needs TCG", *options, "--accel", "kvm")
        self.assertRunRefused("rxe-flush device", *options, "--nic",
                              "soft-roce")
        self.assertRunRefused("seed must be", *options, "x")

    def test_crash_test(self):
        for message, *options in (
                ("needs TCG", "--accel", "kvm"),
                ("--check: given twice", "--check", "false"),
                ("--target must be", "--target", "2"),
                ("--wait-for must be", "--wait-for", "0,2"),
                ("cannot lose data", "--nic", "soft-roce,rxe-flush"),
                ("--points must be", "--points", "0"),
                ("not a crash point", "--replay", "write=0"),
                ("has no nodeK.pmem", "--pmem", "."),
                ("absent does not exist", "--junit", "absent/x")):
            self.assertRefused(message, "crash-test", "--workload", "true",
                               "--check", "true", *options)
        self.assertRefused("--check is empty", "crash-test", "--workload",
                           "true", "--check", " ")
