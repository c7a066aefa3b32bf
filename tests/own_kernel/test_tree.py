# SPDX-License-Identifier: GPL-2.0-or-later
"""The tree that `slow kasan` builds, given as a user's own."""

import subprocess
import tempfile
import unittest
from pathlib import Path

from rxe_flush.paths import ROOT
from rxe_flush_dev.testing import kasan

_SCRIPT = """
uname -r > release
hello
rping -s -C 1 & until rping -c -a node0 -C 1 -v; do :; done
"""


class Tree(unittest.TestCase):
    def test_boots_with_our_module_a_package_and_a_share(self):
        share = Path(self.enterContext(tempfile.TemporaryDirectory()))
        tree = self.enterContext(kasan.built_tree())
        result = subprocess.run(
            [ROOT / "rxe-flush", "run", "--kernel", tree, "--package", "hello",
             "--share", share, "--timeout", "10m", "--", "sh", "-ec", _SCRIPT],
            stdin=subprocess.DEVNULL, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("ping data", result.stdout)
        self.assertEqual((share / "release").read_text(),
                         (tree / "include/config/kernel.release").read_text())
