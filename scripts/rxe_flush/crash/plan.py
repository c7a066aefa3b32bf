# SPDX-License-Identifier: GPL-2.0-or-later
"""Choosing where the power fails, and with which seeds."""

import argparse
import dataclasses
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

WRITE, FLUSH, FENCE, END = "write", "flush", "fence", "end"
KINDS = (WRITE, FLUSH, FENCE)
MAX_NUMBER = (1 << 64) - 1

_MANY_LINES = 8  # more make a place no likelier to be chosen

Place = tuple[str, int]


@dataclass(frozen=True)
class CrashPoint:
    kind: str
    number: int = 0  # of the write, flush or fence, from 1
    seed: int = 0
    then: "CrashPoint | None" = None  # a second failure, during the check

    def __str__(self) -> str:
        place = ("at the end" if self.kind == END else
                 f"{'after' if self.kind == WRITE else 'before'} "
                 f"{self.kind} {self.number}")
        again = f", and again in recovery {self.then}" if self.then else ""
        return f"{place}, seed {self.seed}{again}"

    @property
    def argument(self) -> str:
        place = END if self.kind == END else f"{self.kind}={self.number}"
        again = f"+{self.then.argument}" if self.then else ""
        return f"{place},seed={self.seed}{again}"


@dataclass(frozen=True)
class Survey:
    """The places that a run went through."""

    counts: Mapping[str, int]  # of each kind
    history: Mapping[str, Sequence[int]]  # volatile lines, at the first ones
    lines_at_end: int

    def lines(self, kind: str, number: int) -> int:
        """How many cache lines were volatile there, or else a guess."""
        if kind == END:
            return self.lines_at_end
        known = self.history[kind]
        return known[number - 1] if number <= len(known) else _MANY_LINES

    def __str__(self) -> str:
        return (f"{self.counts[WRITE]} writes, {self.counts[FLUSH]} flushes "
                f"and {self.counts[FENCE]} fences")


def crash_point(text: str) -> CrashPoint:
    """Read what `CrashPoint.argument` writes."""
    parts = "".join(text.lower().split()).split("+")
    points = [point for part in parts if (point := _read_one(part))]
    if not len(points) == len(parts) <= 2:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a crash point such as write=3,seed=7, flush=1, "
            "fence=2, end or end+fence=1")
    return dataclasses.replace(points[0], then=(*points, None)[1])


def _read_one(text: str) -> CrashPoint | None:
    match = re.fullmatch(rf"(?:end|({'|'.join(KINDS)})=0*([1-9]\d{{0,19}}))"
                         r"(?:,seed=(\d{1,20}))?", text, re.ASCII)
    if not match:
        return None
    point = CrashPoint(match[1] or END, int(match[2] or 0), int(match[3] or 0))
    return point if max(point.number, point.seed) <= MAX_NUMBER else None


def choose(survey: Survey, most: int, seeds: int) -> list[CrashPoint]:
    """Visit as many places as `most` allows, and then again.

    A seed picks lines by their offset alone, so no seed but zero is used
    twice: it would spare a commit pointer always or never.
    """
    places = [(END, 0), *_rank(survey, most, random.Random(0))]
    points: list[CrashPoint] = []
    for visit in range(seeds):
        for index, place in enumerate(places):
            lines = survey.lines(*place)
            if len(points) == most:
                return points
            if visit and not lines:
                continue  # there is only one state
            # One line that is kept leaves what the next place does.
            turn = 0 if lines < 2 else index // len(KINDS)
            lose_all = (visit + turn) % seeds == 0
            points.append(CrashPoint(*place, 0 if lose_all else len(points)))
    return points


def interrupt(point: CrashPoint, recovery: Survey) -> CrashPoint:
    """Add a second failure, somewhere in the recovery from the first."""
    chance = random.Random(point.argument)
    places = _rank(recovery, 1, chance)
    places = [place for place in places if recovery.lines(*place)] or places
    if recovery.lines_at_end or not places:
        places.append((END, 0))
    seed = chance.randrange(1, 1000) if chance.randrange(4) else 0
    return dataclasses.replace(point,
                               then=CrashPoint(*chance.choice(places), seed))


def coverage(survey: Survey, tried: Sequence[CrashPoint]) -> str:
    places = {(point.kind, point.number) for point in tried}
    total = 1 + sum(survey.counts.values())
    settled = (not survey.lines_at_end) + sum(
        lines.count(0) for lines in survey.history.values())
    return (f"covered {len(places)} of {total} places, and "
            f"{sum(1 for place in places if survey.lines(*place))} of the "
            f"{total - settled} at which something was volatile")


def _rank(survey: Survey, most: int, chance: random.Random) -> list[Place]:
    """List places, each kind in turn, with those of one state last.

    They are drawn at random, as a stride could fall in step with the
    workload's loop, and the more that is volatile at one the likelier it is.
    """
    ranked: list[tuple[bool, int, Place]] = []
    for kind in KINDS:
        count = survey.counts[kind]
        numbers = chance.sample(range(1, count + 1),
                                min(count, most + len(survey.history[kind])))
        waits = {number: chance.expovariate(
                     min(survey.lines(kind, number), _MANY_LINES) or 1)
                 for number in numbers}
        numbers.sort(key=lambda n: (not survey.lines(kind, n), waits[n]))
        ranked += [(not survey.lines(kind, number), turn, (kind, number))
                   for turn, number in enumerate(numbers[:most])]
    return [place for _, _, place in sorted(ranked)]
