# SPDX-License-Identifier: GPL-2.0-or-later
"""Which releases of QEMU and Linux are used, and with which patches."""

import os
import subprocess
from unittest import mock

from rxe_flush.build import debian, image, qemu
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

    def test_a_series_gets_its_own_patches(self):
        for version, series in (("10.0.13", "10.0"), ("11.1.0", "11.1")):
            files = qemu.Variant(self.tree(version)).our_files()
            self.assertEqual(
                {name.rpartition("/")[0] for name in files
                 if name.endswith(".patch")}, {f"patches/{series}"})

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


class Kernels(LauncherTest):
    def installed(self, *releases):
        """Return the kernel that is taken from backports which has these."""
        with (mock.patch.object(debian, "Archive") as archive,
              mock.patch.object(image, "install") as install):
            def open_archive(step, folder, suite):
                folder.mkdir()
                return mock.Mock(names=lambda prefix: [
                    prefix + name for name in ("amd64", *releases)])

            archive.side_effect = open_archive
            image.base("backports")
        return [name for name in install.call_args.args[1]
                if name.startswith("linux-")]

    def test_backports_stays_with_the_tested_series(self):
        self.assertEqual(
            self.installed("7.2.12+deb13-amd64", "7.3+deb13-amd64",
                           "7.3.10+deb13-amd64", "7.3.8+deb13-amd64",
                           "7.3.11+deb13-cloud-amd64", "7.30.12+deb13-amd64",
                           "7.3.11+deb13-amd64-dbg", "7.4.13+deb13-amd64"),
            ["linux-headers-7.3.10+deb13-amd64/trixie-backports",
             "linux-image-7.3.10+deb13-amd64/trixie-backports"])

    def test_backports_is_the_newest_once_that_series_has_gone(self):
        self.assertEqual(self.installed("7.4.2+deb13-amd64"),
                         ["linux-headers-amd64/trixie-backports",
                          "linux-image-amd64/trixie-backports"])

    def test_override_must_name_an_image(self):
        with mock.patch.dict(os.environ, RXE_FLUSH_IMAGE=str(self.folder)):
            self.assertRaisesRegex(UsageError, "no guest image", image.base)
            (self.folder / "root.squashfs").touch()
            self.assertEqual(image.base().folder, self.folder.resolve())
