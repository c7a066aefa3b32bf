# SPDX-License-Identifier: GPL-2.0-or-later
"""The parts of power failures and faults that need no guest."""

import os
import unittest
from xml.etree import ElementTree

from rxe_flush.crash import junit, plan
from rxe_flush.vm.refusals import Refusals

from .support import LauncherTest


def survey(write=(), flush=(), fence=(), end=0):
    history = {"write": write, "flush": flush, "fence": fence}
    return plan.Survey({kind: len(it) for kind, it in history.items()},
                       history, end)


def places(points):
    return [(point.kind, point.number) for point in points]


class Plan(unittest.TestCase):
    def test_every_place_gets_every_seed_once(self):
        points = plan.choose(survey([4, 1, 4], [4], [2], end=3), 100, 4)
        self.assertEqual((len(points), len(set(points))), (24, 24))
        self.assertEqual(
            sorted(places(point for point in points if not point.seed)),
            [("end", 0), ("fence", 1), ("flush", 1), ("write", 1),
             ("write", 2), ("write", 3)])
        self.assertEqual(len({p.seed for p in points}), 1 + 18)

    def test_few_points_cover_each_kind_and_the_whole_run(self):
        long = plan.Survey(dict.fromkeys(plan.KINDS, 10**9),
                           dict.fromkeys(plan.KINDS, [2] * 100), 0)
        points = plan.choose(long, 70, 4)
        self.assertEqual(points, plan.choose(long, 70, 4))
        self.assertEqual(len(set(places(points))), 70)
        for kind in plan.KINDS:
            mine = [p for p in points if p.kind == kind]
            self.assertEqual({bool(p.seed) for p in mine}, {False, True})
            self.assertEqual({p.number % 2 for p in mine}, {0, 1})
            self.assertEqual({p.number * 4 // 10**9 for p in mine},
                             {0, 1, 2, 3})

    def test_places_of_one_state_come_last_and_once(self):
        run = survey(flush=[0] * 50, fence=[0] * 49 + [3])
        points = plan.choose(run, 1000, 4)
        self.assertEqual(places(points[:2]), [("end", 0), ("fence", 50)])
        self.assertEqual(places(points[101:]), [("fence", 50)] * 3)
        self.assertEqual(
            plan.coverage(run, points[:3]), "covered 3 of 101 places, and 1 "
            "of the 1 at which something was volatile")

    def test_more_that_is_volatile_is_likelier(self):
        points = plan.choose(survey(fence=[1, 8] * 500), 101, 4)[1:]
        self.assertGreater(sum(p.number % 2 == 0 for p in points), 75)

    def test_second_failure_is_where_something_is_volatile(self):
        for first in plan.choose(survey([2] * 9), 20, 4):
            for recovery, place in ((survey([0], [0], [0, 2]), ("fence", 2)),
                                    (survey(), ("end", 0))):
                self.assertEqual(
                    places([plan.interrupt(first, recovery).then]), [place])

    def test_replay_argument_round_trips(self):
        run = survey([2, 2], [2, 2], [2, 2])
        for point in plan.choose(run, 100, 2):
            for it in point, plan.interrupt(point, run):
                self.assertEqual(plan.crash_point(it.argument), it)


class Reports(LauncherTest):
    def test_junit_holds_any_output(self):
        suite = junit.Suite("s")
        suite.add("good")
        suite.add("bad", junit.FAILURE, "<\x1b\0&>\nmore")
        read = ElementTree.fromstring(suite.as_xml()).find("testsuite")
        self.assertEqual(
            [read.get(name) for name in ("tests", "failures", "errors")],
            ["2", "1", "0"])
        self.assertEqual(read.find("*/failure").text, "<\ufffd\ufffd&>\nmore")

    def test_refusals_are_bounded(self):
        refusals = Refusals()
        with os.fdopen(refusals.fd, "w") as log:
            log.write("another device's line\n")
            log.writelines(f"rxf0: {n}\n" for n in range(100_000))
        lines = refusals.lines(ended=True)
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
        self.assertRunRefused("seed must be", *options, "x")

    def test_crash_test(self):
        for message, *options in (
                ("needs TCG", "--accel", "kvm"),
                ("--check: given twice", "--check", "false"),
                ("--target must be", "--target", "2"),
                ("--wait-for must be", "--wait-for", "0,2"),
                ("not a crash point", "--replay", "end+end+end"),
                ("was not kept from", "--recheck", "."),
                ("runs no workload", "--recheck", ".", "--keep-peers"),
                ("--points must be", "--points", "0"),
                ("not a crash point", "--replay", "write=0"),
                ("has no nodeK.pmem", "--pmem", "."),
                ("absent does not exist", "--junit", "absent/x")):
            self.assertRefused(message, "crash-test", "--workload", "true",
                               "--check", "true", *options)
        self.assertRefused("--check is empty", "crash-test", "--workload",
                           "true", "--check", " ")
