# SPDX-License-Identifier: GPL-2.0-or-later
"""What a seeded run does that hardware and a scheduler may, and its names."""

import argparse
import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

ALL = "all"
SHUFFLE = "shuffle"

_WORD = re.compile(r"(?:node)?([0-9]{1,9}):(shuffle|(?:delay|stall|"
                   r"(?:before|after)-[a-z_-]{1,30})=[1-9][0-9]{0,18})")


class Disturbance(NamedTuple):
    node: int
    name: str  # with the number of the occasion, such as delay=3
    time_ns: int = 0
    length_ns: int = 0

    @property
    def word(self) -> str:
        """As --disturb takes it."""
        return f"node{self.node}:{self.name}"

    def __str__(self) -> str:
        if self.name == SHUFFLE:
            return f"node{self.node}'s NICs shuffle, as with --shuffle"
        kind, _, number = self.name.partition("=")
        length = f"{self.length_ns / 1e6:.3f} ms"
        if kind == "delay":
            what = f"frame {number} is held up for {length} on its link"
        elif kind == "stall":
            what = (f"a CPU stalls for {length}, just after doorbell or "
                    f"interrupt {number}")
        else:
            when, _, verb = kind.partition("-")
            call = {"poll_cq": "an ibv_poll_cq that found something",
                    "empty-poll_cq": "an ibv_poll_cq that found nothing"
                    }.get(verb, f"ibv_{verb}")
            what = (f"a thread is preempted for {length} {when} {call} "
                    f"(number {number})")
        return f"at {self.time_ns / 1e6:.3f} ms on node{self.node}, {what}"


def parse(text: str) -> list[str]:
    """Read `all`, `none`, or a list such as `node0:delay=3,node1:shuffle`."""
    words = text.lower().replace(",", " ").split()
    if words in ([ALL], ["none"]):
        return words[:words == [ALL]]
    matches = [_WORD.fullmatch(word) for word in words]
    if not (words and all(matches)):
        raise argparse.ArgumentTypeError(
            f"{text[:200]!r} is not all, none, or a list as explore prints "
            "it, such as node0:delay=3,node1:after-post_send=17")
    return [f"node{int(it[1])}:{it[2]}" for it in matches if it]


def node_of(word: str) -> int:
    return int(word.partition(":")[0].removeprefix("node"))


def derived_seed(seed: int, *purpose: object) -> int:
    digest = hashlib.sha256(repr((seed, *purpose)).encode()).digest()
    return int.from_bytes(digest[:7], "little") + 1


class NodeSeed(NamedTuple):
    """One node's part of a seed and its disturbances."""

    seed: int
    disturb: str  # as the device takes it
    shuffles: bool

    @staticmethod
    def of(node: int, seed: int, words: Sequence[str]) -> "NodeSeed":
        if ALL in words:
            # Shuffling hides some races, so half of the seeds have none.
            return NodeSeed(seed, ALL, derived_seed(seed, SHUFFLE) % 2 == 0)
        own = [it.partition(":")[2] for it in words if node_of(it) == node]
        return NodeSeed(seed, ",".join(it for it in own if it != SHUFFLE),
                        SHUFFLE in own)
