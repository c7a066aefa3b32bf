# SPDX-License-Identifier: GPL-2.0-or-later
"""The launcher in a Python that was built for old systems.

Such a build, as conda-forge's is, lacks all that glibc 2.17 and Linux 3.10
did, on whatever system it runs. tests/install has a run in the real one.
"""

import fcntl
import os
import re
import unittest

from rxe_flush import memfd
from rxe_flush.paths import ROOT, files_under

_LACKING = re.compile(r"""\b(
    memfd_create | MFD_\w+ | F_(ADD|GET)_SEALS | F_SEAL_\w+ | F_OFD_\w+ |
    pidfd_\w+ | P_PIDFD | copy_file_range | RWF_\w+ | MADV_FREE |
    EPOLLEXCLUSIVE | TCP_NOTSENT_LOWAT | SO_INCOMING_CPU)\b""", re.X)


class OldBuild(unittest.TestCase):
    def test_nothing_that_it_lacks_is_used(self):
        found = [f"{path.name}: {name[0]}"
                 for path in files_under(ROOT / "scripts/rxe_flush",
                                         ROOT / "examples")
                 if path.suffix == ".py" and path.name != "memfd.py"
                 for name in _LACKING.finditer(path.read_text())]
        self.assertEqual(found, [])

    def test_memory_is_sealed_and_not_inherited(self):
        fd = memfd.create("test", 8192)
        self.addCleanup(os.close, fd)
        self.assertEqual(os.pread(fd, 9000, 0), bytes(8192))
        self.assertEqual(fcntl.fcntl(fd, fcntl.F_GETFD), fcntl.FD_CLOEXEC)
        self.assertRaises(PermissionError, os.ftruncate, fd, 4096)

    def test_refusal_has_its_cause(self):
        with self.assertRaisesRegex(OSError, "Invalid argument: 'memfd:xxx"):
            memfd.create("x" * 300, 1)
