# SPDX-License-Identifier: GPL-2.0-or-later
"""Each patch's tests fail just before it, and pass just after it."""

import unittest
from functools import partialmethod

from rxe_flush.build import qemu
from rxe_flush_dev.testing import patches, subject

_SERIES = qemu.Variant().patches


class Steps(unittest.TestCase):
    def results(self, names, applied):
        variant = patches.with_hook(*applied)
        qemu.emulator_of(variant)  # so that a failed build is no failed test
        with subject.chosen(subject.Subject(variant)):
            results = [unittest.defaultTestLoader.loadTestsFromName(name)
                       .run(unittest.TestResult()) for name in names]
        for result in results:
            for _, reason in result.skipped:
                self.skipTest(reason)
        return results

    def check(self, patch):
        before = _SERIES[:_SERIES.index(patch)]
        names = patches.tests_of(patch.read_text(), "Fails-without")
        for name, result in zip(names, self.results(names, before)):
            self.assertFalse(result.wasSuccessful(), f"{name} passes without")
        for result in self.results(names, [*before, patch]):
            self.assertEqual(result.errors + result.failures, [])


# Every build has the hook: to take it out would compile most of QEMU again.
for _patch in _SERIES:
    if _patch != patches.hook(qemu.Variant()):
        setattr(Steps, f"test_{_patch.name[:4]}",
                partialmethod(Steps.check, _patch))
