# SPDX-License-Identifier: GPL-2.0-or-later
"""pmem files and saved VMs of each release that changed what is stored."""

import hashlib
import os
import random
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from guest.harness import launcher_argv
from rxe_flush import cache, host
from rxe_flush.build import qemu
from rxe_flush.paths import ROOT
from rxe_flush_dev.testing import subject

_BUILD_SECONDS = 3600
_GUEST = ["--accel", "tcg", "--timeout", "300"]
_DATA = random.Random(1).randbytes(3 << 20)
_MAP = """
import hashlib, mmap, os, sys
size = int(open("/sys/bus/dax/devices/dax0.0/size").read())
dax = mmap.mmap(os.open("/dev/dax0.0", os.O_RDWR), size)
"""
_FILL = """
data = sys.stdin.buffer.read()
dax[:] = (data * (size // len(data) + 1))[:size]
"""
_SUM = "print(size, hashlib.sha256(dax).hexdigest())"


class Release:
    """Each has its own cache, so that it evicts none of today's builds."""

    def setUp(self):
        host.require(["git"])
        self.folder = self.enterContext(cache.work_tree(
            f"release-{self.commit}", "tree"))
        self.source = self.folder / "source"
        if not self.source.exists():
            with cache.scratch() as scratch:
                self.output("git", "-C", ROOT, "archive", "--prefix=source/",
                            f"--output={scratch}/tar", self.commit)
                self.output("tar", "-C", scratch, "-xf", scratch / "tar")
                (scratch / "source").rename(self.source)
        self.pmem = self.enterContext(tempfile.TemporaryDirectory())

    def output(self, *argv, input=b"", env=None):
        result = subprocess.run(argv, input=input, env=env, cwd=self.folder,
                                capture_output=True, timeout=_BUILD_SECONDS)
        self.assertEqual(result.returncode, 0,
                         result.stderr.decode(errors="replace"))
        return result.stdout

    def then(self, *argv, input=b""):
        paths = f"{self.source}/scripts:{self.source}/tests"
        return self.output(*argv, input=input, env=os.environ | {
            "RXE_FLUSH_CACHE": str(self.folder / "cache"),
            "PYTHONPATH": paths})

    def run_then(self, *arguments):
        return self.then(self.source / "rxe-flush", "run", *_GUEST, "--pmem",
                         self.pmem, "--pmem-size", "64M", *arguments,
                         input=_DATA)

    def run_now(self, *arguments):
        return self.output(*launcher_argv("run", *_GUEST, "--pmem", self.pmem,
                                          *arguments))

    def test_devdax_file_has_every_byte(self):
        size = int(self.run_then("--", "python3", "-c",
                                 _MAP + _FILL + "print(size)"))
        self.assertGreater(size, 32 << 20)
        whole = (_DATA * (size // len(_DATA) + 1))[:size]
        self.assertEqual(
            self.run_now("--", "python3", "-c", _MAP + _SUM).decode(),
            f"{size} {hashlib.sha256(whole).hexdigest()}\n")

    def test_saved_vm_carries_on_with_its_driver(self):
        output = self.then(sys.executable,
                           Path(__file__).with_name("carry_on.py"),
                           qemu.emulator_of(subject.current().variant))
        self.assertIn(b"carried on", output)


class WithFsdax(Release):
    def test_fsdax_file_has_its_files(self):
        fsdax = "--pmem-mode", "fsdax", "--"
        self.run_then(*fsdax, "sh", "-c", "cat > /pmem/data")
        self.assertTrue(self.run_now(*fsdax, "cat", "/pmem/data") == _DATA)


class State1(Release, unittest.TestCase):
    commit = "82a6986"


class State3(WithFsdax, unittest.TestCase):
    commit = "cb7a055"


class State4(WithFsdax, unittest.TestCase):
    commit = "253009a"
