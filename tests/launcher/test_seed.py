# SPDX-License-Identifier: GPL-2.0-or-later
"""Shrinking, copies of shares, journals and the words of --disturb."""

import argparse
import itertools
import os
import random
import tempfile
import unittest
from pathlib import Path

from rxe_flush import cache
from rxe_flush.errors import UsageError
from rxe_flush.explore import copies, shrink
from rxe_flush.vm import disturbances, folders
from rxe_flush.vm.config import Config
from rxe_flush.vm.disturbances import Disturbance, NodeSeed
from rxe_flush.vm.journal import Journal

from .support import LauncherTest


def attempts_that_need(needed, chosen, ahead=1):
    def attempts(candidates):
        candidates = iter(candidates)
        while batch := [*itertools.islice(candidates, ahead)]:
            for words in map(set, batch):
                fails = {it.word for it in needed} <= words
                yield ([it for it in chosen if it.word in words] if fails
                       else None)

    return attempts


def delays(count):
    return [Disturbance(0, f"delay={n}") for n in range(1, count + 1)]


class Shrinking(unittest.TestCase):
    def test_leaves_exactly_what_the_failure_needs(self):
        for seed in range(50):
            dice = random.Random(seed)
            chosen = delays(dice.randrange(3, 100))
            needed = set(dice.sample(chosen, dice.randrange(4)))
            needs = shrink.shrink(chosen, attempts_that_need(needed, chosen))
            self.assertEqual((set(needs.disturbances), needs.is_minimal),
                             (needed, True), f"seed {seed}")

    def test_runs_that_start_ahead_do_not_count(self):
        chosen = delays(200)
        for first in range(0, 100, 9):
            needed = [chosen[first], chosen[-first - 1]]
            self.assertEqual(
                shrink.shrink(chosen, attempts_that_need(needed, chosen, 400)),
                (needed, True))

    def test_gives_up_and_says_so(self):
        chosen, tried = delays(999), []
        needs = shrink.shrink(chosen, lambda it: map(tried.append, it))
        self.assertEqual((needs.disturbances, len(tried)),
                         (chosen, shrink.MAX_RUNS))
        self.assertIn("shrinking stopped after 400 runs", str(needs))


class Files(LauncherTest):
    def copy_of(self, share):
        config = Config(share=share)
        shares = copies.Copies(config, cache.area("runs"))
        shares.add([share])
        return shares, shares.applied_to(config).share

    def test_share_that_holds_the_cache_is_copied_without_it(self):
        (self.folder / "file").write_text("text")
        _, copy = self.copy_of(self.folder)
        self.assertEqual(sorted(copy.rglob("*")),
                         [copy / "cache", copy / "file"])
        self.assertEqual((copy / "file").read_text(), "text")

    def test_change_in_a_read_only_folder_needs_a_new_copy(self):
        (folder := self.folder / "share" / "folder").mkdir(parents=True)
        shares, _ = self.copy_of(folder.parent)
        tag, = folders.tagged(Config(share=folder.parent))
        self.assertEqual(shares.undo([f"{tag}/folder/new"]), set())
        folder.chmod(0o555)
        self.assertEqual(shares.undo([f"{tag}/folder/new"]), {folder.parent})

    def test_explore_refuses_a_pipe(self):
        os.mkfifo(self.folder / "pipe")
        for option in "--suppress=pipe", "--limits=node0:pipe":
            self.assertRefused("is a pipe", "explore", "--sanitize", option,
                               "--", "true")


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
