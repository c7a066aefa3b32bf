# SPDX-License-Identifier: GPL-2.0-or-later
"""The series as git takes it, which unlike patch allows no fuzz."""

import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from rxe_flush import host
from rxe_flush.paths import write_snapshot
from rxe_flush_dev.testing import patches, subject


class Series(unittest.TestCase):
    def setUp(self):
        host.require(["git"])
        self.variant = subject.current().variant
        self.tree = Path(self.enterContext(tempfile.TemporaryDirectory()))
        series = "".join(it.read_text() for it in self.variant.patches)
        source = self.variant.pristine
        write_snapshot({name: (source / name).read_bytes()
                        for name in re.findall(r"(?m)^--- a/(\S+)", series)
                        if (source / name).exists()}, self.tree)
        self.git("init")
        self.git("add", ".")
        self.git("commit", "--message=QEMU")
        self.git("tag", "qemu")

    def git(self, *arguments):
        result = subprocess.run(
            ["git", "-c", "user.name=test", "-c", "user.email=test@invalid",
             *arguments], cwd=self.tree, capture_output=True, text=True,
            env={"GIT_CONFIG_NOSYSTEM": "1"})
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def test_each_patch_becomes_a_commit_that_gives_its_reason(self):
        self.git("am", "--whitespace=error", *self.variant.patches)
        messages = self.git("log", "-z", "--format=%B", "qemu..").split("\0")
        self.assertEqual([patch.name[:5] for patch in self.variant.patches],
                         [f"{n:04}-" for n in range(1, len(messages))])
        for message in messages[:-1]:
            self.assertRegex(message, r"\A[\w/-]+: .+\n\n\S")
            self.assertNotRegex(message, "SPDX|Fails-without|Could-break")

    def test_hook_needs_no_other_patch(self):
        self.git("am", patches.hook(self.variant))
        self.assertIn("subdir('rdma')",
                      (self.tree / "hw/meson.build").read_text())
