# SPDX-License-Identifier: GPL-2.0-or-later
"""The launcher's own messages, which all go to standard error."""

import sys
from collections.abc import Iterable
from pathlib import Path

_TAIL_BYTES = 1 << 16


def say(message: str) -> None:
    erase = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(f"{erase}rxe-flush: {message}", file=sys.stderr, flush=True)


def say_transient(message: str) -> None:
    """Show, on a terminal, a line that the next message replaces."""
    print(f"\r\x1b[Krxe-flush: {message}", end="", file=sys.stderr, flush=True)


def tail(path: Path, count: int) -> list[str]:
    """Return the last lines of a log."""
    with path.open("rb") as log:
        log.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return log.read().decode(errors="replace").splitlines()[-count:]


def indent(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)
