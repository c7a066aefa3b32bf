# SPDX-License-Identifier: GPL-2.0-or-later
"""What a QEMU with only the hook refuses at its start."""

import subprocess
import unittest

from patches.machine import PATIENCE
from rxe_flush.build import qemu
from rxe_flush_dev.testing import patches


class Absent(unittest.TestCase):
    def test_lockstep_names_its_patch(self):
        result = subprocess.run(
            [qemu.emulator_of(patches.with_hook()), "-nodefaults", "-display",
             "none", "-icount", "shift=0,sleep=off", "-device", "lockstep"],
            capture_output=True, text=True, timeout=PATIENCE)
        self.assertEqual(result.returncode, 1)
        self.assertIn("lacks the patch that lets a device drive icount",
                      result.stderr)
