# SPDX-License-Identifier: GPL-2.0-or-later
"""Counting test cases and printing their outcomes."""

import contextlib
import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence

from rxe_flush.errors import Error
from rxe_flush.progress import indent

_DETAIL_LINES = 200


class Skipped(Exception):
    pass


class Report:
    def __init__(self, filters: Sequence[str]) -> None:
        self.prefix = ""  # goes before the name of each case
        self._filters = filters
        self._passed = 0
        self._skipped = 0
        self._failed: list[str] = []
        self._since = time.monotonic()

    @property
    def empty(self) -> bool:
        return not (self._passed or self._skipped or self._failed)

    def wants(self, name: str) -> bool:
        return not self._filters or any(text in self.prefix + name
                                        for text in self._filters)

    def names(self, label: str) -> bool:
        """Say whether a filter is `label`, or begins with `label:`."""
        return any(text.partition(":")[0] == label for text in self._filters)

    def begin(self) -> None:
        self._since = time.monotonic()

    def passed(self, name: str) -> None:
        self._passed += 1
        self._print("ok", name)

    def skipped(self, name: str, reason: str) -> None:
        self._skipped += 1
        self._print("SKIP", f"{name}: {reason}")

    def failed(self, name: str, detail: str) -> None:
        self._failed.append(self.prefix + name)
        self._print("FAIL", name)
        print(indent(detail.splitlines()[-_DETAIL_LINES:]), flush=True)

    def case(self, name: str, body: Callable[[], object]) -> None:
        """Run a case, if it is wanted. It fails by raising Error."""
        if not self.wants(name):
            return
        self.begin()
        try:
            body()
        except Skipped as reason:
            self.skipped(name, str(reason))
        except (Error, OSError) as error:
            self.failed(name, str(error))
        else:
            self.passed(name)

    @contextlib.contextmanager
    def apart(self, name: str,
              work: Callable[["Report"], None]) -> Iterator[None]:
        """Meanwhile, let a process of its own run further cases."""
        def child() -> None:
            own = Report(self._filters)
            own.prefix = self.prefix
            work(own)
            sender.send((own._passed, own._skipped, own._failed))

        forking = multiprocessing.get_context("fork")
        receiver, sender = forking.Pipe(duplex=False)
        process = forking.Process(target=child)
        with sender:
            process.start()
        try:
            yield
            try:
                passed, skipped, failed = receiver.recv()
            except EOFError:
                self.failed(f"{name}/set-up", "its process ended early")
            else:
                self._passed += passed
                self._skipped += skipped
                self._failed += failed
        except BaseException:
            process.terminate()
            raise
        finally:
            process.join()

    def finish(self) -> int:
        """Print the totals and return the exit status."""
        print()
        for name in self._failed:
            print(f"failed: {name}")
        if self._skipped:
            print(f"{self._skipped} skipped")
        print(f"{self._passed} passed, {len(self._failed)} failed", flush=True)
        return 0 if self._passed and not self._failed else 1

    def _print(self, outcome: str, text: str) -> None:
        elapsed = time.monotonic() - self._since
        suffix = f" ({elapsed:.0f} s)" if elapsed >= 1 else ""
        print(f"{outcome:4} {self.prefix}{text}{suffix}", flush=True)
