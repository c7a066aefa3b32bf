# SPDX-License-Identifier: GPL-2.0-or-later
"""Shared by the launcher's tests."""

import contextlib
import io
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from rxe_flush.paths import ROOT


def launcher(*argv, cwd=None):
    return subprocess.run([ROOT / "rxe-flush", *argv], text=True, cwd=cwd,
                          capture_output=True, timeout=60)


class LauncherTest(unittest.TestCase):
    """Has a folder, an empty cache inside it, and its messages captured."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.dict(
            os.environ, RXE_FLUSH_CACHE=str(self.folder / "cache")))
        self.messages = self.enterContext(
            contextlib.redirect_stderr(io.StringIO()))

    def assertRefused(self, message, *argv):
        result = launcher(*argv, cwd=self.folder)
        self.assertEqual(result.returncode, 2, result.stderr)
        self.assertIn(message, result.stderr)
        self.assertFalse((self.folder / "cache").exists(), "it built first")

    def assertRunRefused(self, message, *options):
        self.assertRefused(message, "run", *options, "--", "true")
