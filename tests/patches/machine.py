# SPDX-License-Identifier: GPL-2.0-or-later
"""An emulated machine with no guest, which runs a test's own assembly."""

import functools
import mmap
import os
import socket
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from rxe_flush import arch, memfd, process
from rxe_flush.build import qemu, upstream
from rxe_flush.vm.config import GIB, MIB
from rxe_flush.vm.monitor import Monitor
from rxe_flush.vm.options import option, ram_file
from rxe_flush_dev.testing import subject

PATIENCE = 60
PAGE = 4096
RAM_SIZE = 16 * MIB
NVDIMM = 4 * GIB
UNMAPPED = 8 * GIB
# RAM below this is left for a link, and RAM from FREE on for the test.
PAGE_TABLES = 2 * MIB
STACK = PAGE_TABLES + 4 * PAGE
ENTRY, RESULT = STACK, STACK + 8
CODE = 3 * MIB
FREE = 4 * MIB


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.001)
    return result


@functools.cache
def assemble(source):
    with tempfile.NamedTemporaryFile() as out:
        subprocess.run(
            ["gcc", "-c", "-x", "assembler-with-cpp", "-o", out.name, "-",
             f"-DPAGE_TABLES={PAGE_TABLES}", f"-DSTACK={STACK}",
             f"-DENTRY={ENTRY}", f"-DRESULT={RESULT}"],
            input=source, text=True, check=True)
        subprocess.run(["objcopy", "-O", "binary", "-j", ".text", out.name],
                       check=True)
        return Path(out.name).read_bytes()


class Machine:
    """Its RAM is `ram`. What a test writes there, QEMU does not notice."""

    def __init__(self, test):
        self._test = test
        self.folder = Path(test.enterContext(tempfile.TemporaryDirectory()))
        self.ram_fd = memfd.create("ram", RAM_SIZE)
        test.addCleanup(os.close, self.ram_fd)
        self.ram = test.enterContext(mmap.mmap(self.ram_fd, RAM_SIZE))
        self._next_code = CODE
        table, huge_page = 0x63, 0xe3  # present, writable, accessed and dirty
        struct.pack_into("<Q", self.ram, PAGE_TABLES,
                         PAGE_TABLES + PAGE | table)
        struct.pack_into("<8Q", self.ram, PAGE_TABLES + PAGE,
                         *range(huge_page, UNMAPPED, GIB))

    def nvdimm(self, size=2 * MIB):
        """Return the arguments for one at NVDIMM, in the file `pmem`."""
        self.pmem = self.folder / "pmem"
        return ["-machine", "nvdimm=on", "-object",
                option("memory-backend-file,id=pmem,share=on", size=size,
                       **{"mem-path": self.pmem}),
                "-device", "nvdimm,memdev=pmem"]

    def launch(self, *arguments, fds=()):
        rom = self.folder / "rom"
        rom.write_bytes(assemble(
            Path(__file__).with_name("firmware.S").read_text()))
        variant = subject.current().variant
        ours, theirs = socket.socketpair()
        self._log = self.folder / "log"
        with theirs, self._log.open("wb") as log:
            self._qemu = process.spawn(
                [qemu.emulator_of(variant),
                 "-nodefaults", "-display", "none", "-accel", "tcg",
                 "-machine", arch.BOARD, "-cpu", arch.CPU, "-bios", rom,
                 "-action", "reboot=shutdown,shutdown=pause",
                 "-m", f"{RAM_SIZE // MIB}M,slots=1,maxmem=1G", *arguments,
                 *ram_file("ram", f"/proc/self/fd/{self.ram_fd}", RAM_SIZE,
                           private=False),
                 "-chardev", f"socket,id=qmp,fd={theirs.fileno()}",
                 "-qmp", "chardev:qmp"], log, orphan_signal="KILL",
                pass_fds=[self.ram_fd, theirs.fileno(), *fds])
        self.monitor = Monitor(ours, upstream.fetch())
        self._test.addCleanup(self._end)
        self.status()
        return self

    def _end(self):
        died = self._qemu.poll() is not None
        self._qemu.kill()
        self._qemu.wait()
        self.monitor.close()
        self._test.assertFalse(died, self._log.read_text())

    def qmp(self, command, /, **arguments):
        return self.monitor.execute(command, arguments)

    def hmp(self, line):
        return self.qmp("human-monitor-command", **{"command-line": line})

    def status(self):
        return self.qmp("query-status")["status"]

    def word(self, address):
        return struct.unpack_from("<Q", self.ram, address)[0]

    def start(self, source):
        """Have the CPU call this, in a page that has held no code before."""
        code, at = assemble(f"{source}\nret\n"), self._next_code
        self._next_code += PAGE
        self.ram[at:at + len(code)] = code
        with memoryview(self.ram).cast("Q") as words:
            words[ENTRY // 8] = at  # in one store

    def run(self, source):
        """Return what it leaves in rax."""
        self.start(source)
        until(lambda: not self.word(ENTRY), source)
        return self.word(RESULT)

    def operations(self, source):
        """Launch, and return the TCG operations of this code's first block."""
        log = self.folder / "operations"
        self.launch("-d", "op", "-dfilter", f"{CODE}+1", "-D", log).run(source)
        return log.read_text()

    def define(self, address, value):
        """Have the CPU write a function that returns this value."""
        code = int.from_bytes(assemble(f"mov ${value}, %eax; ret\n"), "little")
        self.run(f"mov ${address}, %rdi; mov ${code}, %rax; mov %rax, (%rdi)")

    def call(self, address):
        return self.run(f"mov ${address}, %rdi; call *%rdi")

    def end_migration(self):
        status = until(
            lambda: {self.qmp("query-migrate").get("status")}
            & {"completed", "failed", "cancelled"}, "the migration to end")
        self._test.assertEqual(status, {"completed"})

    def save(self, with_ram):
        """Return a file that holds the state, and go on running."""
        file = self.folder / "state"
        self.qmp("stop")
        self.qmp("migrate-set-capabilities", capabilities=[
            {"capability": "x-ignore-shared", "state": not with_ram}])
        self.qmp("migrate", uri=f"file:{file}")
        self.end_migration()
        self.qmp("cont")
        return file


class MachineTest(unittest.TestCase):
    def setUp(self):
        self.machine = Machine(self)
