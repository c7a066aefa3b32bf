# SPDX-License-Identifier: GPL-2.0-or-later
"""The launcher's own messages, which all go to standard error."""

import sys
import time
from collections.abc import Iterable
from pathlib import Path

_TAIL_BYTES = 1 << 16
_PROGRESS_SECONDS = 10


def say(message: str) -> None:
    erase = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(f"{erase}rxe-flush: {message}", file=sys.stderr, flush=True)


def say_transient(message: str) -> None:
    """Show, on a terminal, a line that the next message replaces."""
    print(f"\r\x1b[Krxe-flush: {message}", end="", file=sys.stderr, flush=True)


class Progress:
    """One line on a terminal, or else a line every few seconds."""

    def __init__(self) -> None:
        self._due = 0.0

    def show(self, message: str) -> None:
        if sys.stderr.isatty():
            say_transient(message)
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + _PROGRESS_SECONDS
            say(message)


def tail(path: Path, count: int) -> list[str]:
    """Return the last lines of a log."""
    with path.open("rb") as log:
        log.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return log.read().decode(errors="replace").splitlines()[-count:]


def indent(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)
