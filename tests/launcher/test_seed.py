# SPDX-License-Identifier: GPL-2.0-or-later
"""Shrinking, journals and the words of --disturb."""

import argparse
import random
import tempfile
import unittest
from pathlib import Path

from rxe_flush.errors import UsageError
from rxe_flush.explore import shrink
from rxe_flush.vm import disturbances
from rxe_flush.vm.config import Config
from rxe_flush.vm.disturbances import Disturbance, NodeSeed
from rxe_flush.vm.journal import Journal


class Shrinking(unittest.TestCase):
    def test_leaves_exactly_what_the_failure_needs(self):
        for seed in range(50):
            dice = random.Random(seed)
            chosen = [Disturbance(0, f"delay={number}")
                      for number in range(1, dice.randrange(4, 100))]
            needed = set(dice.sample(chosen, dice.randrange(4)))

            def first_failure(candidates):
                for words in candidates:
                    if {it.word for it in needed} <= set(words):
                        return [it for it in chosen if it.word in words]

            self.assertEqual(set(shrink.shrink(chosen, first_failure)), needed,
                             f"seed {seed}")

    def test_gives_up(self):
        chosen = [Disturbance(0, f"stall={n}") for n in range(1, 1000)]
        tried = []
        self.assertEqual(shrink.shrink(chosen, tried.extend), chosen)
        self.assertEqual(len(tried), shrink.MAX_RUNS)


class Words(unittest.TestCase):
    def test_as_people_type_them(self):
        for text, words in (("ALL", ["all"]), (" none ", []),
                            ("1:Delay=3, node0:shuffle,",
                             ["node1:delay=3", "node0:shuffle"])):
            self.assertEqual(disturbances.parse(text), words)

    def test_others_are_refused(self):
        for text in "", "delay=3", "node0:delay=0", "node0:drop=1", "all,none":
            with self.assertRaises(argparse.ArgumentTypeError, msg=text):
                disturbances.parse(text)

    def test_each_node_gets_its_own(self):
        words = "node1:delay=3", "node10:stall=2", "node1:shuffle"
        self.assertEqual(NodeSeed.of(1, 9, words), (9, "delay=3", True))
        self.assertEqual(NodeSeed.of(0, 9, words), (9, "", False))

    def test_options_that_cannot_work(self):
        for config, cause in (
                (Config(disturb=("all",)), "need --seed"),
                (Config(seed=0, accel="kvm"), "needs TCG"),
                (Config(seed=0, disturb=("node1:shuffle",)), "no node1")):
            with self.assertRaisesRegex(UsageError, cause):
                config.validate()


def journal_of(count, parts_at=None, **inputs):
    journal = Journal(inputs)
    for number in range(count):
        differs = parts_at is not None and number >= parts_at
        journal.note_stand(number * 1000, {0: number, 1: number + differs})
    return journal


class Journals(unittest.TestCase):
    def setUp(self):
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory()), "j")

    def differences(self, earlier, later):
        earlier.write(self.path)
        return later.differences(Journal.read(self.path), str)

    def test_a_repeat_has_none(self):
        self.assertEqual(self.differences(journal_of(9, a=1),
                                          journal_of(9, a=1, b=2)), [])

    def test_parting_is_placed_in_a_long_run(self):
        self.assertEqual(
            self.differences(journal_of(40000), journal_of(20000, 10001)),
            ["the runs part between 0.010000 s and 0.010004 s, on node1, "
             "though no input that is followed has changed"])

    def test_run_that_ends_sooner_is_no_repeat(self):
        self.assertRegex(*self.differences(journal_of(9), journal_of(8)),
                         "end differently")

    def test_input_that_did_not_matter(self):
        self.assertEqual(
            self.differences(journal_of(9, a=1), journal_of(9, a=2)),
            ["this input has changed: a", "the guests still did the same"])

    def test_other_file_is_refused(self):
        for data in b"", b"\xff", b"[1]", b'{"format": 2}', b"[" * 10**5:
            self.path.write_bytes(data)
            with self.assertRaisesRegex(UsageError, "not a journal"):
                Journal.read(self.path)
