# SPDX-License-Identifier: GPL-2.0-or-later
"""What the tests of installing share."""

import functools
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from rxe_flush import cache, process
from rxe_flush.paths import ROOT
from rxe_flush_dev.testing import manual

documented = functools.partial(manual.block, "installing.md")


@functools.cache
def _unpacked():
    """Build the packages as the manual says, and unpack the host's."""
    folder = cache.new_run_folder()
    (folder / "rxe-flush").symlink_to(ROOT / "rxe-flush")
    subprocess.run(["sh", "-ec", documented("package --output") +
                    "dpkg-deb --extract dist/rxe-flush_*_amd64.deb root"],
                   cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return folder


class InstallTest(unittest.TestCase):
    """Is a new user: has an empty folder, and an empty home."""

    def setUp(self):
        top = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder, self.home = top / "my work", top / "home"
        self.folder.mkdir()
        self.cache = self.home / ".cache/rxe-flush"
        self.env = process.build_environment(HOME=str(self.home))
        if mirror := os.environ.get("RXE_FLUSH_MIRROR"):
            self.env["RXE_FLUSH_MIRROR"] = mirror
        self.home.mkdir()

    def use_package(self):
        """Put the package's program on PATH, and return the .deb files."""
        self.env["PATH"] = f"{_unpacked()}/root/usr/bin:{self.env['PATH']}"
        return _unpacked() / "dist"

    def archive(self):
        found, = _unpacked().glob("dist/*.tar.xz")
        return found

    def lend(self, *artifacts):
        """Put artifacts in the user's cache, as they take minutes to build."""
        (self.cache / "store").mkdir(parents=True)
        (self.cache / "rxe-flush-cache").touch()
        for folder in artifacts:
            (self.cache / "store" / folder.name).symlink_to(folder)

    def sh(self, script, status=0):
        """Return all that a script printed."""
        result = subprocess.run(
            ["sh", "-ec", script], cwd=self.folder, env=self.env, text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, timeout=1800)
        self.assertEqual(result.returncode, status, result.stdout)
        return result.stdout
