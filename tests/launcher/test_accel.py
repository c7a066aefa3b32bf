# SPDX-License-Identifier: GPL-2.0-or-later
"""When the trial of KVM is made, with a script in QEMU's place."""

from unittest import mock

from rxe_flush.errors import Error
from rxe_flush.vm import accel

from .support import LauncherTest


class Trial(LauncherTest):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch("os.access", return_value=True))
        self.artifacts = mock.Mock(emulator=self.folder / "qemu")
        self.artifacts.image.kernel = "vmlinux"

    def qemu_does(self, script):
        self.artifacts.emulator.write_text(f"#!/bin/sh\n{script}\n")
        self.artifacts.emulator.chmod(0o755)

    def trials(self):
        return self.messages.getvalue().count("trying whether KVM works")

    def test_silent_guest_is_tried_once(self):
        self.enterContext(mock.patch.dict(accel._SILENT_SECONDS, kvm=1))
        self.qemu_does("exec sleep 600")
        self.assertRaisesRegex(Error, "trial guest did not boot",
                               accel.choose, "kvm", self.artifacts)
        self.assertEqual(accel.choose("auto", self.artifacts), "tcg")
        self.assertEqual(self.trials(), 1)

    def test_asking_for_kvm_tries_again(self):
        self.qemu_does("exit 1")
        self.assertEqual(accel.choose("auto", self.artifacts), "tcg")
        self.qemu_does("echo VFS: Unable to mount root fs")
        for wanted in ("kvm", "kvm", "auto"):
            self.assertEqual(accel.choose(wanted, self.artifacts), "kvm")
        self.assertEqual(self.trials(), 2)

    def test_failed_trial_is_named_once(self):
        self.qemu_does("exit 1")
        for _ in range(2):
            accel.choose("auto", self.artifacts)
        said, = (line for line in self.messages.getvalue().splitlines()
                 if "TCG" in line)
        self.assertRegex(said, "did not boot; see .*/log, .*--accel kvm")

    def test_working_kvm_is_not_mentioned_again(self):
        self.qemu_does("echo VFS: Unable to mount root fs")
        accel.choose("auto", self.artifacts)
        self.assertNotIn("TCG", self.messages.getvalue())


class NoDevice(LauncherTest):
    def said(self, wanted, exists):
        accel._say_once.cache_clear()
        with (mock.patch("os.access", return_value=False),
              mock.patch("os.path.exists", return_value=exists)):
            self.assertEqual(accel.choose(wanted, mock.Mock()), "tcg")
        return self.messages.getvalue()

    def test_missing(self):
        self.assertRegex(self.said("auto", False),
                         r"\A.*TCG.*is missing; enable virtualisation.*\n\Z")

    def test_closed(self):
        self.assertRegex(self.said("auto", True),
                         r"\A.*TCG.*closed to this user; join the group.*\n\Z")

    def test_nothing_is_said_if_tcg_was_chosen(self):
        self.assertEqual(self.said("tcg", False), "")
