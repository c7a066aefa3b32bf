# SPDX-License-Identifier: GPL-2.0-or-later
"""What no guest can make a share do, and its saved state."""

import errno
import fcntl
import os
import random
import struct
import subprocess
import tempfile
import unittest
import zlib
from pathlib import Path

from patches.machine import until

from .driver import ROOT, Driver, Op, first_word

_NAMES = [*[b"a", b"b", b"c", b"dir", b"out", b"secret"] * 3, b"user.x", b"..",
          b".", b"", b"../secret", b"out/secret", b"x" * 300]
_WORDS = [0, 0, 0, 1, 2, 8, 100, 4096, 0o100644, 0o40755, 0o120777, 0o20666,
          0o10644, 0o106755, 2**31, 2**32 - 1]
# The size of each request's fixed argument
_SIZES = {Op.LOOKUP: 0, Op.SYMLINK: 0, Op.UNLINK: 0, Op.RMDIR: 0, Op.FORGET: 8,
          Op.MKDIR: 8, Op.RENAME: 8, Op.LINK: 8, Op.OPEN: 8, Op.SETXATTR: 8,
          Op.MKNOD: 16, Op.CREATE: 16, Op.FSYNC: 16, Op.RELEASE: 24,
          Op.READ: 40, Op.WRITE: 40, Op.SETLKW: 48, Op.SETATTR: 88}
_OTHERS = sorted({*range(60)} - {43})  # FALLOCATE could fill the disk


def _flock(handle):
    return struct.pack("<Q24xI4xI4x", handle, fcntl.F_WRLCK, 1)


class ShareTest(unittest.TestCase):
    def setUp(self):
        self.top = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.share = self.top / "share"
        (self.share / "dir").mkdir(parents=True)
        (self.share / "dir/a").write_text("text")
        (self.top / "secret").write_text("secret")
        (self.share / "out").symlink_to(self.top)
        (self.share / "secret").symlink_to(self.top / "secret")


class Refusals(ShareTest):
    def test_no_way_leads_out(self):
        os.mkfifo(self.share / "fifo")
        guest = Driver(self, self.share)
        for name in b"..\0", b"../secret\0", b"out/secret\0", b"\0", b"dir":
            self.assertEqual(guest.errno(Op.LOOKUP, ROOT, name), errno.EINVAL)
        self.assertEqual(guest.errno(Op.LOOKUP, guest.lookup(ROOT, b"out"),
                                     b"secret\0"), errno.ENOTDIR)
        for name in b"secret", b"fifo":
            self.assertEqual(guest.errno(Op.OPEN, guest.lookup(ROOT, name),
                                         bytes(8)), errno.ENXIO)

    def test_rename_into_a_directory_that_has_been_forgotten(self):
        os.link(self.share / "dir/a", self.share / "b")
        guest = Driver(self, self.share)
        folder = guest.lookup(ROOT, b"dir")
        guest.lookup(folder, b"a")
        guest.call(Op.FORGET, folder, struct.pack("<Q", 1))
        guest.call(Op.RENAME, ROOT, struct.pack("<Q", folder) + b"b\0c\0")
        self.assertEqual((self.share / "dir/c").read_text(), "text")

    def test_qemus_own_memory_is_not_in_a_root(self):
        guest = Driver(self, "/", readonly=True)
        self.assertEqual(guest.errno(Op.LOOKUP, guest.lookup(ROOT, b"proc"),
                                     b"self\0"), errno.ENOENT)


class Random(ShareTest):
    def request(self, draw, ids):
        opcode = draw.choice([*_SIZES, *[draw.choice(_OTHERS)] * 6])
        argument = struct.pack("<24I", *draw.choices(_WORDS, k=24))
        if opcode not in (Op.MKDIR, Op.MKNOD, Op.CREATE, Op.OPEN, Op.SETATTR):
            argument = struct.pack("<Q", draw.choice(ids)) + argument[8:]
        size = _SIZES.get(opcode, 96) if draw.random() < 0.9 else 4
        return (opcode, draw.choice(ids), argument[:size] + b"".join(
            name + b"\0" for name in draw.choices(_NAMES, k=2)))

    def storm(self, guest, unchanged):
        seed = int(os.environ.get("SEED", 1))
        print(f"seed {seed}")
        draw, idle = random.Random(seed), guest.descriptors()

        def stamps():
            return [path.lstat().st_ctime_ns for path in unchanged]

        before, served = stamps(), set()
        for _ in range(20):
            ids = [ROOT]
            for _ in range(300):
                opcode, *rest = self.request(draw, [ROOT] * 3 + ids[-6:])
                slot = guest.send(opcode, *rest)
                reply = None if slot is None else guest.reply(slot)
                if reply and not reply[0]:
                    served.add(opcode)
                    # A node, a handle, or both
                    if len(reply[1]) in (128, 16, 144):
                        ids += [first_word(reply[1][at:])
                                for at in range(0, len(reply[1]), 128)]
            guest.reset()
        self.assertEqual(stamps(), before)
        until(lambda: guest.descriptors() <= idle, "descriptors to be closed")
        return served

    def test_requests_change_nothing_outside(self):
        served = self.storm(Driver(self, self.share),
                            [self.top, self.top / "secret"])
        self.assertEqual({Op.RENAME, Op.LINK, Op.WRITE, Op.SETATTR} - served,
                         set())
        self.assertEqual(subprocess.check_output(
            ["find", self.share, "-type", "b,c", "-o", "-type", "f", "-perm",
             "/6000"]), b"")

    def test_requests_change_nothing_that_is_read_only(self):
        served = self.storm(Driver(self, self.share, readonly=True),
                            [self.top, *self.top.rglob("*")])
        self.assertIn(Op.READ, served)


class SavedState(ShareTest):
    def test_files_are_found_again_unless_they_were_replaced(self):
        (self.share / "b").write_text("old")
        guest = Driver(self, self.share)
        kept = guest.open(guest.lookup(ROOT, b"dir", b"a"))
        lost = guest.open(guest.lookup(ROOT, b"b"))
        with open(self.share / "dir/a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            waiter = guest.send(Op.SETLKW, 0, _flock(kept))
            self.assertTrue(guest.save(self.top / "state"))
        (self.share / "new").write_text("new")
        (self.share / "new").rename(self.share / "b")

        guest = Driver(self, self.share, incoming=self.top / "state")
        guest.qtest("clock_step", 10**7)
        self.assertEqual(until(lambda: guest.reply(waiter), "the lock"),
                         (0, b""))
        self.assertEqual(guest.read(kept), b"text")
        self.assertEqual(guest.errno(Op.READ, 0, struct.pack("<Q32x", lost)),
                         errno.ESTALE)

    def test_mapped_page_is_still_written_back_by_the_byte(self):
        guest = Driver(self, self.share)
        handle = guest.open(guest.lookup(ROOT, b"dir", b"a"), os.O_RDWR)
        guest.read(handle)
        self.assertTrue(guest.save(self.top / "state"))
        with open(self.share / "dir/a", "r+") as file:
            file.write("n")
        guest = Driver(self, self.share, incoming=self.top / "state")
        guest.call(Op.WRITE, 0,
                   struct.pack("<QQII16x", handle, 0, 4, 1) + b"test")
        self.assertEqual((self.share / "dir/a").read_text(), "nest")

    def test_guest_that_holds_a_lock_is_not_saved(self):
        guest = Driver(self, self.share)
        guest.call(Op.SETLK, 0,
                   _flock(guest.open(guest.lookup(ROOT, b"dir", b"a"))))
        self.assertFalse(guest.save(self.top / "state"))
        self.assertIn("has locked the shared file 'a'", guest.log())

    def test_version_1(self):
        """It was saved with dir/a open, as handle 4."""
        state = self.top / "state"
        state.write_bytes(zlib.decompress(
            Path(__file__).with_name("stream-v1.bin").read_bytes()))
        guest = Driver(self, self.share, readonly=True, incoming=state)
        self.assertEqual(guest.read(4), b"text")
