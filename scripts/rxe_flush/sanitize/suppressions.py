# SPDX-License-Identifier: GPL-2.0-or-later
"""Findings that the user knows of: lines of RULE:PATTERN, or of RULE."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from .. import lines
from ..errors import UsageError

RULES = ("send-buffer-changed", "receive-buffer-written", "queue-overflow",
         "cq-overrun", "deregistered-in-flight", "freed-in-flight",
         "poisoned-memory", "stale-key", "missing-fence", "lost-wakeup",
         "orphaned-receive", "unflushed-pmem", "unchecked")


@dataclass(frozen=True)
class Suppression:
    rule: str
    pattern: str

    def covers(self, rule: str, names: Iterable[str]) -> bool:
        """A path also goes by its last part. Brackets are only brackets."""
        pattern = self.pattern.replace("[", "[[]")
        return self.rule in (rule, "*") and any(
            fnmatchcase(form, pattern) for name in ("", *names)
            for form in (name, name.rpartition("/")[2]))


def read(path: Path) -> list[Suppression]:
    return [_parse(place, line)
            for place, line in lines.read("--suppress", path)]


def _parse(place: str, line: str) -> Suppression:
    name, colon, pattern = (part.strip() for part in line.partition(":"))
    rule = name.lower().replace("_", "-")
    if rule not in (*RULES, "*"):
        close = difflib.get_close_matches(rule, RULES, 1)
        raise UsageError(
            f"{place}: {name!r} is not a rule; write RULE:PATTERN, with "
            + (f"a rule such as {close[0]}" if close
               else f"* or one of {', '.join(RULES)}"))
    if colon and not pattern:
        raise UsageError(f"{place}: the pattern is empty; * matches anything")
    return Suppression(rule, pattern or "*")
