# SPDX-License-Identifier: GPL-2.0-or-later
"""Running a package of Python tests under tests/."""

import contextlib
import ctypes
import itertools
import multiprocessing
import unittest
from collections.abc import Callable, Iterator
from typing import Any

from rxe_flush.paths import ROOT

from .report import Report

# What tests leave for the next one. It is closed when their package has run.
shared = contextlib.ExitStack()


def _flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from _flatten(test)
        else:
            yield test


def _name(tier: str, test: unittest.TestCase) -> str:
    return f"{tier}/{test.id().removeprefix(tier + '.')}"


class Result(unittest.TestResult):
    """Reports each test once, however many of its parts fail."""

    def __init__(self, report: Report, tier: str) -> None:
        super().__init__()
        self._report = report
        self._tier = tier
        self._current: unittest.TestCase | None = None
        self._finished: unittest.TestCase | None = None
        self._problems: list[str] = []
        self._skip: str | None = None

    def name(self, test: unittest.TestCase) -> str:
        return _name(self._tier, test)

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self._current, self._problems, self._skip = test, [], None
        self._report.begin()

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        self._current = None
        if self._problems:
            self._report.failed(self.name(test), "\n".join(self._problems))
        elif self._skip is not None:
            self._report.skipped(self.name(test), self._skip)
        elif self._finished is test:
            self._report.passed(self.name(test))

    def addSuccess(self, test: unittest.TestCase) -> None:
        self._finished = test

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        super().addError(test, err)
        self._note(test, self.errors[-1][1])

    addFailure = addError

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase,
                   err: Any) -> None:
        if err:
            self._note(test, str(subtest))
            self.addError(test, err)

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        if self._current:
            self._skip = reason
        else:
            self._report.skipped(self.name(test), reason)

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:
        self.addSkip(test, "expected to fail")

    def addUnexpectedSuccess(self, test: unittest.TestCase) -> None:
        self._note(test, "passed, but is marked as expected to fail")

    def _note(self, test: unittest.TestCase, problem: str) -> None:
        if self._current:
            self._problems.append(problem)
        else:  # from setUpClass or the like
            self._report.failed(self.name(test), problem)


def discover(package: str) -> tuple[list[unittest.TestCase], list[str]]:
    """Return a package's own tests, and why any file could not be loaded."""
    tests = ROOT / "tests"
    loader = unittest.TestLoader()
    suite = loader.discover(str(tests / package), top_level_dir=str(tests))
    return ([test for test in _flatten(suite)
             if test.id().startswith(f"{package}.")],
            [str(problem) for problem in loader.errors])


class Claims:
    """Gives each of some numbered jobs to the first process that asks.

    The processes are forked later, and each asks for every number in order.
    """

    def __init__(self) -> None:
        forking = multiprocessing.get_context("fork")
        self._lock = forking.Lock()
        self._next = forking.RawValue(ctypes.c_int)

    def take(self, number: int) -> bool:
        with self._lock:
            if self._next.value > number:
                return False
            self._next.value = number + 1
            return True


def run(report: Report, tier: str, package: str,
        claims: Claims | None = None,
        suits: Callable[[unittest.TestCase], bool] = bool) -> None:
    claims = claims or Claims()
    tests, problems = discover(package)
    if claims.take(0):
        for problem in problems:
            report.failed(f"{tier}/import", problem)
    wanted = [test for test in tests
              if suits(test) and report.wants(_name(tier, test))]
    # Tests that can share guests say so by having the same `group`.
    wanted.sort(key=lambda test: str(getattr(test, "group", "")))
    with shared:
        for number, (_, same) in enumerate(itertools.groupby(wanted, type), 1):
            if claims.take(number):
                unittest.TestSuite(same).run(Result(report, tier))
