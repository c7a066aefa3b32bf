# SPDX-License-Identifier: GPL-2.0-or-later
"""Choosing where the power fails, and with which seeds."""

import argparse
import random
import re
from dataclasses import dataclass

WRITE, FLUSH, END = "write", "flush", "end"
MAX_NUMBER = (1 << 64) - 1


@dataclass(frozen=True)
class CrashPoint:
    kind: str
    number: int = 0  # of the write or flush, from 1
    seed: int = 0

    def __str__(self) -> str:
        place = {WRITE: f"after write {self.number}",
                 FLUSH: f"before flush {self.number}", END: "at the end"}
        return f"{place[self.kind]}, seed {self.seed}"

    @property
    def argument(self) -> str:
        place = END if self.kind == END else f"{self.kind}={self.number}"
        return f"{place},seed={self.seed}"


def crash_point(text: str) -> CrashPoint:
    """Read what `CrashPoint.argument` writes."""
    match = re.fullmatch(
        r"(?:end|(write|flush)=0*([1-9]\d{0,19}))(?:,seed=(\d{1,20}))?",
        "".join(text.lower().split()), re.ASCII)
    if match:
        point = CrashPoint(match[1] or END, int(match[2] or 0),
                           int(match[3] or 0))
        if max(point.number, point.seed) <= MAX_NUMBER:
            return point
    raise argparse.ArgumentTypeError(
        f"{text!r} is not a crash point such as write=3,seed=7, flush=1 or "
        "end")


def choose(writes: int, flushes: int, most: int,
           seeds: int) -> list[CrashPoint]:
    """Visit as many places as `most` allows, and then each again.

    Places are drawn at random, as a stride could fall in step with the
    workload's loop. A seed picks words by their offset alone, so no seed but
    zero is used twice: it would spare a commit pointer always or never.
    """
    chance = random.Random(0)
    places = [(END, 0)]
    kinds = [[(kind, number) for number in
              chance.sample(range(1, count + 1), min(count, most))]
             for kind, count in ((WRITE, writes), (FLUSH, flushes))]
    while any(kinds):
        places += [kind.pop() for kind in kinds if kind]
    points = []
    for index in range(min(most, len(places) * seeds)):
        visit, place = divmod(index, len(places))
        # Halved, so that writes and flushes get their zeros alike.
        lose_all = (visit + place // 2) % seeds == 0
        points.append(CrashPoint(*places[place], 0 if lose_all else index))
    return points
