# SPDX-License-Identifier: GPL-2.0-or-later
"""The check that each patch to QEMU names its tests."""

import tempfile
import unittest
from pathlib import Path

from rxe_flush.errors import Error
from rxe_flush_dev.testing.patches import patch_tests

_REAL = "patches.test_load.Snapshot.test_ticks_go_back"


class Trailers(unittest.TestCase):
    def check(self, text):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "10.0").mkdir()
            Path(folder, "10.0/1.patch").write_text(text)
            patch_tests(Path(folder))

    def test_both_must_name_tests_that_exist(self):
        needed, guard = f"Fails-without: {_REAL}\n", f"Could-break: {_REAL}\n"
        self.check(needed + guard)
        for text, flaw in ((needed, "no 'Could-break:'"),
                           (guard, "no 'Fails-without:'"),
                           (f"{needed}\n--- a/x\n{guard}", "no 'Could-break"),
                           (needed + guard[:-2], "has no test .*go_bac'")):
            with self.assertRaisesRegex(Error, f"1.patch: .*{flaw}"):
                self.check(text)
