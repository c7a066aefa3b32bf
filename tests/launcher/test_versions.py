# SPDX-License-Identifier: GPL-2.0-or-later
"""Which releases of QEMU are accepted, and which patches each gets."""

import subprocess

from rxe_flush.build import qemu
from rxe_flush.errors import UsageError
from rxe_flush.paths import ROOT

from .support import LauncherTest


class Versions(LauncherTest):
    def tree(self, version):
        (self.folder / "qemu-options.hx").touch()
        (self.folder / "VERSION").write_text(f"{version}\n")
        return self.folder

    def refusal(self, *argv):
        result = subprocess.run([ROOT / "rxe-flush", *argv],
                                capture_output=True, text=True, timeout=120)
        self.assertEqual(result.returncode, 2, result.stderr)
        self.assertFalse((self.folder / "cache/store").exists())
        return result.stderr

    def test_a_series_gets_the_common_patches_and_its_own(self):
        for version, series in (("10.0.13", "10.0"), ("11.1.0", "11.1")):
            files = qemu.Variant(self.tree(version)).our_files()
            self.assertEqual(
                {name.rpartition("/")[0] for name in files
                 if name.endswith(".patch")}, {"patches", f"patches/{series}"})

    def test_other_releases_and_snapshots(self):
        for version in ("9.2.4", "10.1.0", "10.0.50", "11.10.0", "", "../.."):
            with self.assertRaisesRegex(UsageError, "10.0 and 11.1"):
                qemu.series_of(self.tree(version))

    def test_refused_before_anything_is_built(self):
        for command in ("build", "test"):
            self.assertIn("is QEMU '9.2.4'", self.refusal(
                command, "--qemu-src", self.tree("9.2.4")))

    def test_contradictory_options(self):
        self.assertIn("either", self.refusal(
            "test", "--qemu", "backports", "--qemu-src", self.tree("11.1.0")))
        self.assertIn("slow", self.refusal("test", "--sanitize", "slow"))
