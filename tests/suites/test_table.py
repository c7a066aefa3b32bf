# SPDX-License-Identifier: GPL-2.0-or-later
"""Each `suite` command of docs/software.md has the results that it gives."""

import re
import subprocess
import unittest

from rxe_flush.paths import ROOT
from rxe_flush_dev.testing import manual

_ROWS = re.findall(r"(?m)^\|.*?\| (.*?) \| (.*?) \| `suite (.*?)-- (.*?)` \|$",
                   (ROOT / "docs/software.md").read_text())


class Table(unittest.TestCase):
    def check(self, arguments, outcome):
        result = subprocess.run(
            ["sh", "-ec", manual.block("software.md", "suite()") +
             f"suite --timeout 900 {arguments}"], cwd=ROOT, text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT)
        if outcome == "Passes":
            self.assertEqual(result.returncode, 0, result.stdout)
            self.assertNotIn("no RoCE frame", result.stdout)
        else:
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(outcome.split("`")[1], result.stdout)

    def test_every_script_has_a_row(self):
        self.assertEqual({row[3].split()[0] for row in _ROWS}, {
            f"./{path.name}" for path in ROOT.glob("examples/suites/*.sh")
            if path.name != "lib.sh"})


def _add(nic, outcome, options, command):
    name = "_".join(re.findall(r"\w+", f"{command.replace('.sh', '')} {nic}"))
    setattr(Table, f"test_{name}", lambda self: self.check(
        f"--nic {nic} {options} -- {command}", outcome))


for ours, theirs, *row in _ROWS:
    _add("rxe-flush", ours, *row)
    _add("soft-roce", theirs, *row)
