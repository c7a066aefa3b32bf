# SPDX-License-Identifier: GPL-2.0-or-later
"""Shared by the launcher's tests."""

import contextlib
import io
import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock


class LauncherTest(unittest.TestCase):
    """Has a folder, an empty cache inside it, and its messages captured."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.dict(
            os.environ, RXE_FLUSH_CACHE=str(self.folder / "cache")))
        self.messages = self.enterContext(
            contextlib.redirect_stderr(io.StringIO()))
