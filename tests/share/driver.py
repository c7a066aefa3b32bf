# SPDX-License-Identifier: GPL-2.0-or-later
"""A virtio-fs driver over qtest, which sends whatever it is told to."""

import enum
import mmap
import os
import socket
import struct
import tempfile

from rxe_flush import memfd, process
from rxe_flush.build import upstream
from rxe_flush.vm.config import MIB
from rxe_flush.vm.monitor import Monitor
from rxe_flush.vm.options import option, ram_file
from rxe_flush_dev.testing import tiers

from patches.machine import until

Op = enum.IntEnum("Op", dict(
    LOOKUP=1, FORGET=2, GETATTR=3, SETATTR=4, SYMLINK=6, MKNOD=8, MKDIR=9,
    UNLINK=10, RMDIR=11, RENAME=12, LINK=13, OPEN=14, READ=15, WRITE=16,
    RELEASE=18, FSYNC=20, SETXATTR=21, INIT=26, SETLK=32, SETLKW=33,
    CREATE=35))
ROOT = 1

_RAM_SIZE = 4 * MIB
_SLOTS = 64
_DESCRIPTORS, _AVAILABLE, _USED, _BUFFERS = (
    MIB + offset for offset in (0, 0x1000, 0x2000, 0x10000))
_BUFFER_SIZE = 0x4000
_BAR = 0xe0000000
_NOTIFY = _BAR + 0x3004
_CONFIG = 0x80000000 | 4 << 11


class Driver:
    def __init__(self, test, folder, readonly=False, incoming=None):
        self._test = test
        self._waiting = set()
        ram = memfd.create("ram", _RAM_SIZE)
        test.addCleanup(os.close, ram)
        self._ram = test.enterContext(mmap.mmap(ram, _RAM_SIZE))
        self._launch(ram, option("virtio-share-pci,addr=4,tag=t", path=folder,
                                 readonly="on" if readonly else "off"),
                     ["-incoming", f"file:{incoming}"] if incoming else [])
        if incoming:
            until(lambda: self.qmp("query-status")["running"], "the load")
        else:
            self.reset()

    def _launch(self, ram, device, arguments):
        rom = self._test.enterContext(tempfile.NamedTemporaryFile())
        rom.truncate(0x10000)
        self._log = self._test.enterContext(tempfile.TemporaryFile())
        qtest, its_qtest = socket.socketpair()
        qmp, its_qmp = socket.socketpair()
        with qtest, its_qtest, its_qmp:
            fds = its_qtest.fileno(), its_qmp.fileno()
            self._qemu = process.spawn(
                [tiers.sanitized_emulator(), "-nodefaults", "-display", "none",
                 "-accel", "qtest", "-machine", "pc-q35-10.0", "-m", "4M",
                 "-bios", rom.name, "-device", device, *arguments,
                 *ram_file("ram", f"/proc/self/fd/{ram}", _RAM_SIZE, False),
                 "-chardev", f"socket,id=q,fd={fds[0]}", "-qtest", "chardev:q",
                 "-qtest-log", "none", "-chardev", f"socket,id=m,fd={fds[1]}",
                 "-qmp", "chardev:m"], self._log, orphan_signal="KILL",
                env=os.environ | tiers.SANITIZERS, pass_fds=[ram, *fds])
            self._qtest = self._test.enterContext(qtest.makefile("rw"))
        self._monitor = Monitor(qmp, upstream.fetch())
        self._test.addCleanup(self._end)

    def _end(self):
        """The sanitizers' verdict is QEMU's exit status."""
        self._qemu.terminate()
        status = self._qemu.wait()
        self._monitor.close()
        self._test.assertEqual(status, 0, self.log())

    def log(self):
        return os.pread(self._log.fileno(), MIB, 0).decode(errors="replace")

    def descriptors(self):
        return len(os.listdir(f"/proc/{self._qemu.pid}/fd"))

    def qmp(self, command, **arguments):
        return self._monitor.execute(command, arguments)

    def qtest(self, *words):
        print(*words, file=self._qtest, flush=True)
        self._test.assertRegex(self._qtest.readline(), "^OK", self.log())

    def reset(self):
        for register, value in (0x20, _BAR), (0x24, 0), (4, 6):
            self.qtest("outl", 0xcf8, _CONFIG | register)
            self.qtest("outl", 0xcfc, value)
        self._ram[_AVAILABLE:_BUFFERS] = bytes(_BUFFERS - _AVAILABLE)
        self._waiting.clear()
        # The common configuration: version 1, and then the request queue
        for width, offset, value in (
                ("b", 20, 0), ("b", 20, 3), ("l", 8, 1), ("l", 12, 1),
                ("b", 20, 11), ("w", 22, 1), ("w", 24, _SLOTS),
                ("l", 32, _DESCRIPTORS), ("l", 40, _AVAILABLE),
                ("l", 48, _USED), ("w", 28, 1), ("b", 20, 15)):
            self.qtest(f"write{width}", _BAR + offset, value)
        self.call(Op.INIT, 0, struct.pack("<4I", 7, 41, 0, 0))

    def send(self, opcode, node, argument=b"", room=_BUFFER_SIZE):
        """Return the slot of the request, or None if all are waiting."""
        self._waiting = set(filter(self.is_waiting, self._waiting))
        slot = min(set(range(0, _SLOTS, 2)) - self._waiting, default=None)
        if slot is None:
            return None
        request = struct.pack("<IIQQ16x", 0, opcode, slot, node) + argument
        start = _BUFFERS + slot * _BUFFER_SIZE
        reply = start + _BUFFER_SIZE
        self._ram[start:start + len(request)] = request
        self._ram[reply:reply + 16] = bytes(16)
        struct.pack_into("<QIHHQIHH", self._ram, _DESCRIPTORS + 16 * slot,
                         start, len(request), 1, slot + 1, reply, room, 2, 0)
        index, = struct.unpack_from("<H", self._ram, _AVAILABLE + 2)
        struct.pack_into("<H", self._ram, _AVAILABLE + 4 + index % _SLOTS * 2,
                         slot)
        struct.pack_into("<H", self._ram, _AVAILABLE + 2, index + 1 & 0xffff)
        self._waiting.add(slot)
        self.qtest("writew", _NOTIFY, 1)
        return slot

    def reply(self, slot):
        """Return the errno and the rest, or None if it has not come."""
        start = _BUFFERS + (slot + 1) * _BUFFER_SIZE
        length, error = struct.unpack_from("<Ii", self._ram, start)
        if not length:
            return None
        return -error, self._ram[start + 16:start + length]

    def is_waiting(self, slot):
        return not self.reply(slot)

    def errno(self, *request):
        return self.reply(self.send(*request))[0]

    def call(self, *request):
        error, payload = self.reply(self.send(*request))
        self._test.assertEqual(error, 0, os.strerror(error))
        return payload

    def lookup(self, node, *names):
        for name in names:
            node = first_word(self.call(Op.LOOKUP, node, name + b"\0"))
        return node

    def open(self, node, flags=os.O_RDONLY):
        return first_word(self.call(Op.OPEN, node, struct.pack("<Q", flags)))

    def read(self, handle):
        return self.call(Op.READ, 0, struct.pack("<QQI20x", handle, 0, 100))

    def save(self, file):
        """Return whether it could."""
        self.qmp("migrate", uri=f"file:{file}")
        return "completed" in until(
            lambda: {self.qmp("query-migrate").get("status")}
            & {"completed", "failed"}, "the save")


def first_word(data):
    return int.from_bytes(data[:8], "little")
