# SPDX-License-Identifier: GPL-2.0-or-later
"""Finding the kernel's complaints in a guest's console log."""

import math
import re
from pathlib import Path

_COMPLAINT = re.compile(
    r"^\[ *\d+\.\d+\](\[ *[TC]\d+\])? "
    r"(WARNING: |BUG: |kernel BUG at |Oops|Kernel panic|"
    r"general protection fault|UBSAN: |Call Trace:|INFO: task .* blocked|"
    r"rcu: INFO: .* stall)")
_REPORT_LINES = 60
# Many reports state their cause, in words of their own, before their stack.
_LEAD_SECONDS = 1
_LEAD_LINES = 10


class Console:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._checked = 0
        path.write_bytes(b"")

    def new_complaint(self, take: bool = True) -> list[str]:
        """Return the first report since one was last taken, or no lines."""
        with self.path.open("rb") as log:
            log.seek(self._checked)
            text = log.read()
        text = text[:text.rfind(b"\n") + 1]
        if take:
            self._checked += len(text)
        lines = text.decode(errors="replace").splitlines()
        for number, line in enumerate(lines):
            if _COMPLAINT.match(line):
                return [*_lead(lines[:number], line),
                        *lines[number:number + _REPORT_LINES]]
        return []


def _lead(before: list[str], complaint: str) -> list[str]:
    since = _time(complaint) - _LEAD_SECONDS
    return [line for line in before[-_LEAD_LINES:] if _time(line) >= since]


def _time(line: str) -> float:
    stamp = re.match(r"\[ *(\d+\.\d+)\]", line)
    return float(stamp[1]) if stamp else -math.inf
