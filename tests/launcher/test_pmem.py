# SPDX-License-Identifier: GPL-2.0-or-later
"""Pmem files are made whole, locked, and never overwritten."""

import contextlib
import errno
import os
import struct
from unittest import mock

from rxe_flush.errors import Error
from rxe_flush.vm.config import MIB
from rxe_flush.vm.pmem import PmemFile

from .support import LauncherTest

SIZE = 32 * MIB
FULL = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class Pmem(LauncherTest):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "node0.pmem"

    def open(self, size=SIZE, mode=None):
        return self.enterContext(contextlib.closing(
            PmemFile(self.path, size, mode)))

    def assertKept(self, content, message, size=None, mode=None):
        self.path.write_bytes(content)
        self.assertRaisesRegex(Error, message, self.open, size, mode)
        self.assertTrue(self.path.read_bytes() == content)

    def test_new_file_has_its_space(self):
        self.assertFalse(self.open().formatted)
        self.assertGreaterEqual(self.path.stat().st_blocks * 512, SIZE)

    def make_sparse(self):
        self.path.write_bytes(bytes(4096) + b"NVDIMM_DAX_INFO\0")
        os.truncate(self.path, SIZE)
        return self.path.read_bytes()

    def test_sparse_file_gets_its_space_and_keeps_its_data(self):
        content = self.make_sparse()
        self.open()
        self.assertGreaterEqual(self.path.stat().st_blocks * 512, SIZE)
        self.assertTrue(self.path.read_bytes() == content)

    def test_sparse_file_on_a_full_disk(self):
        self.make_sparse()
        for full in (mock.patch("os.posix_fallocate", side_effect=FULL),
                     mock.patch("shutil.disk_usage",
                                return_value=mock.Mock(free=MIB))):
            with full, self.assertRaisesRegex(Error, "is sparse.*No space"):
                self.open()
        self.assertLess(self.path.stat().st_blocks * 512, MIB)

    def test_file_in_use(self):
        self.open()
        self.assertRaisesRegex(Error, "in use", self.open)

    def test_foreign_data(self):
        self.assertKept(bytes(SIZE - 1) + b"x", "holds data")

    @staticmethod
    def fsdax(last_byte):
        info = b"NVDIMM_PFN_INFO\0".ljust(56, b"\0") + struct.pack("<Q", MIB)
        return (bytes(4096) + info).ljust(SIZE - 1, b"\0") + last_byte

    def test_mode_is_the_files_own(self):
        self.path.write_bytes(self.fsdax(b"x"))
        file = self.open()
        self.assertEqual((file.mode, file.formatted), ("fsdax", True))

    def test_other_mode_than_asked(self):
        self.assertKept(self.fsdax(b"x"), "of mode fsdax", mode="devdax")
        self.assertKept(self.make_sparse(), "of mode devdax", mode="fsdax")

    def test_namespace_with_no_file_system_yet(self):
        self.assertKept(self.fsdax(b"\0"), "no file system yet")
        self.assertFalse(self.open(mode="fsdax").formatted)

    def test_odd_size(self):
        self.assertKept(b"notes", "has 5 bytes")

    def test_other_size_than_asked(self):
        self.assertKept(bytes(SIZE), "--pmem-size", 2 * SIZE)

    def test_full_disk_leaves_no_file(self):
        with mock.patch("os.posix_fallocate", side_effect=FULL):
            self.assertRaisesRegex(Error, "No space left", self.open)
        self.assertEqual(os.listdir(self.folder), [])
