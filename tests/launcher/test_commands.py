# SPDX-License-Identifier: GPL-2.0-or-later
"""--help, --version, doctor, and the driver's package."""

import argparse
import contextlib
import importlib
import io
import os
import pwd
from unittest import mock

from rxe_flush import VERSION, host
from rxe_flush.cli import TOOLS, main, make_parser
from rxe_flush.commands import doctor
from rxe_flush.errors import Error
from rxe_flush.paths import ROOT, write_snapshot
from rxe_flush_dev.testing import lint

from .support import LauncherTest, launcher


class Help(LauncherTest):
    def test_every_command_and_option_is_described(self):
        parser = make_parser({
            name: importlib.import_module(f"rxe_flush_dev.commands.{name}")
            for name in TOOLS})
        commands, = (action.choices for action in parser._actions
                     if isinstance(action, argparse._SubParsersAction))
        self.assertIn("crash-test", commands)
        for name, command in commands.items():
            self.assertRegex(parser.format_help(), rf"(?m)^ +{name}\s+[A-Z]")
            text = command.format_help()
            for action in command._actions:
                with self.subTest(command=name, option=action.dest):
                    self.assertNotIn(action.help,
                                     (None, "", argparse.SUPPRESS))
                    for option in action.option_strings:
                        self.assertIn(option, text)

    def test_version(self):
        self.assertEqual(launcher("--version").stdout,
                         f"rxe-flush {VERSION}\n")

    def test_qemu_has_help_without_a_build(self):
        for argv in (["qemu"], ["qemu", "--help"]):
            self.assertIn("usage: rxe-flush qemu", launcher(*argv).stdout)

    def test_qemu_gets_its_arguments_exactly(self):
        words = ["-hda", "a b,é", "--version", "--", "-h", "", "--help"]
        with (mock.patch("sys.argv", ["rxe-flush", "qemu", *words]),
              mock.patch("signal.signal"),
              mock.patch("rxe_flush.build.qemu.emulator",
                         return_value="/qemu"),
              mock.patch("os.execv", side_effect=SystemExit) as execv,
              self.assertRaises(SystemExit)):
            main(load_tool=None)
        execv.assert_called_once_with("/qemu", ["/qemu", *words])


class Doctor(LauncherTest):
    def test_names_missing_packages_and_changes_nothing(self):
        with (mock.patch.object(host, "BUILD_PACKAGES", ["dpkg", "absent"]),
              contextlib.redirect_stdout(io.StringIO()) as report):
            self.assertEqual(doctor.main(None), 1)
        self.assertIn("MISSING  packages: as root, run: apt-get install "
                      "absent\n", report.getvalue())
        self.assertIn("ok       system: Linux", report.getvalue())
        self.assertEqual(os.listdir(self.folder), [])

    def test_other_architectures(self):
        with (mock.patch("platform.machine", return_value="aarch64"),
              self.assertRaisesRegex(Error, "on aarch64; use Linux on")):
            doctor.system()

    def test_host_with_no_dpkg_is_asked_only_for_what_it_lacks(self):
        with mock.patch("shutil.which", lambda name, path=None:
                        name if name == "mksquashfs" else None):
            host.require(["squashfs-tools", "libc6-dev"])
            self.assertRaisesRegex(Error, "Debian calls ninja-build, or",
                                   host.require, ["libc6-dev", "ninja-build"])

    def test_another_systems_mirror_is_not_taken_for_debians(self):
        def apt(argv, **options):
            return mock.Mock(stdout="" if "Label: Debian" in argv else "own")

        os.environ.pop("RXE_FLUSH_MIRROR", None)
        with (mock.patch("platform.freedesktop_os_release", return_value={
                  "ID": "ubuntu", "VERSION_CODENAME": "noble"}),
              mock.patch("subprocess.run", apt)):
            self.assertRaisesRegex(Error, "RXE_FLUSH_MIRROR", doctor.mirror)

    def test_unusable_caches(self):
        (self.folder / "file").touch()
        for name, problem in (("file/cache", "cannot make files"),
                              ("a b", "a space"), (".", "other files")):
            os.environ["RXE_FLUSH_CACHE"] = str(self.folder / name)
            self.assertRaisesRegex(Error, problem, doctor.cache_folder)

    def test_full_disk(self):
        with mock.patch("shutil.disk_usage", return_value=mock.Mock(free=0)):
            self.assertRaisesRegex(Error, "0.0 GiB", doctor.cache_folder)

    def test_mirror_is_shown_without_its_password(self):
        os.environ["RXE_FLUSH_MIRROR"] = "http://me:secret@mirror.invalid/a"
        self.assertEqual(doctor.mirror(), "http://mirror.invalid/a")

    def namespaces(self, table, status=0):
        ids = self.folder / "ids"
        ids.write_text(table)
        trial = mock.Mock(returncode=status, stderr="not permitted")
        nobody = pwd.getpwnam("nobody").pw_uid
        with (mock.patch("os.geteuid", return_value=nobody),
              mock.patch("subprocess.run", return_value=trial),
              mock.patch.object(doctor, "_SUBORDINATE_IDS", [ids])):
            return doctor.namespaces()

    def test_namespaces(self):
        self.assertIn("nobody can", self.namespaces("nobody:100000:65536\n"))
        with self.assertRaisesRegex(Error, "--add-subuids 165536-231071 "):
            self.namespaces("other:100000:65536\n")

    def test_remedy_is_the_setting_that_denies_namespaces(self):
        apparmor = "kernel/apparmor_restrict_unprivileged_userns"
        clone = "kernel/unprivileged_userns_clone"
        most = "user/max_user_namespaces"
        for number, (remedy, settings) in enumerate({
                "sysctl kernel.apparmor_restrict_unprivileged_userns=0$":
                {apparmor: b"1\n", clone: b"1\n", most: b"63000\n"},
                "sysctl kernel.unprivileged_userns_clone=1$":
                {clone: b"0\n", most: b"63000\n"},
                "sysctl user.max_user_namespaces=10000$": {most: b"0\n"},
                "or run as root, since a container":
                {apparmor: b"0\n", most: b"63000\n"}}.items()):
            write_snapshot(settings, sysctl := self.folder / str(number))
            with (mock.patch.object(host, "_SYSCTL", sysctl),
                  self.assertRaisesRegex(Error, f"not permitted; .*{remedy}")):
                self.namespaces("nobody:100000:65536\n", status=1)


class Parts(LauncherTest):
    def test_lint_keeps_tools_and_the_architecture_apart(self):
        (self.folder / "arch.py").write_text("NAME = 'x86_64'")
        lint.launcher_parts(self.folder)
        for line in ("    from rxe_flush_dev import x", "NAME = 'amd64'"):
            (self.folder / "a.py").write_text(f"\n{line}")
            self.assertRaisesRegex(Error, f"a.py:2: {line}",
                                   lint.launcher_parts, self.folder)


class Packages(LauncherTest):
    def test_output_must_be_a_folder(self):
        self.assertRefused("is not a folder", "package", "--output",
                           ROOT / "LICENSE")
