# SPDX-License-Identifier: GPL-2.0-or-later
"""Writes that fail. tests/guest/test_causes.py fills real disks."""

import re
from pathlib import Path

from rxe_flush import disk
from rxe_flush.errors import DiskFull, Error
from rxe_flush.step import Step

from .support import LauncherTest


class Writing(LauncherTest):
    def test_file_is_named_even_by_way_of_its_descriptor(self):
        with open("/dev/full", "wb", buffering=0) as file:
            for path in Path(file.name), disk.of_descriptor(file.fileno()):
                with (self.assertRaisesRegex(
                        DiskFull, "^cannot write /dev/full: No space left"),
                      disk.writing(path)):
                    file.write(b"x")

    def test_other_failures_are_not_put_down_to_the_disk(self):
        with self.assertRaisesRegex(Error, "^why$"), disk.writing(self.folder):
            raise Error("why")
        with (self.assertRaisesRegex(OSError, re.escape(str(self.folder))),
              disk.writing(self.folder)):
            raise OSError(5, "Input/output error")
        disk.check(self.folder, self.folder / "absent", None)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_build_step_shows_the_file_that_its_program_named(self):
        with (self.assertRaisesRegex(Error, "dd: .*/dev/full.*No space left"),
              Step("making", "x") as step):
            step.run("sh", "-c", "yes error | head -99; "
                     "dd if=/dev/zero of=/dev/full")
