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
