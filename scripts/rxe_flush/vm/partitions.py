# SPDX-License-Identifier: GPL-2.0-or-later
"""Which NICs cannot reach which."""

import itertools
from collections.abc import Sequence

from ..errors import UsageError
from . import network
from .cmdline import DEVICES
from .config import Config, Place
from .node import Node


class Partitions:
    def __init__(self, config: Config, nodes: Sequence[Node]) -> None:
        self.made: list[str] = []  # as `partition` would be told
        self._config = config
        self._nodes = nodes
        self._cuts: set[tuple[int, int, int]] = set()  # rail, from and to

    def add(self, sets: Sequence[Sequence[Place]], one_way: bool) -> None:
        """With `one_way`, frames from a set to any later one are lost."""
        if len(sets) < 2 or not all(sets):
            raise UsageError("a partition needs two or more sets, such as "
                             "node0 and node1,node2")
        names = [",".join(map(str, places)) for places in sets]
        nics = [self._nics(places) for places in sets]
        cuts = set()
        for first, second in itertools.combinations(nics, 2):
            for node, rail in sorted(first & second):
                place = Place(node, rail if self._config.rails > 1 else None)
                raise UsageError(f"{place} is on both sides of the partition")
            cuts |= {(rail, sender, receiver) for sender, rail in first
                     for receiver, other in second if other == rail}
        if not cuts:
            raise UsageError(f"{' and '.join(names)} share no rail, so no "
                             "frame passes between them anyway")
        if not one_way:
            cuts |= {(rail, b, a) for rail, a, b in cuts}
        words = " ".join([*["--one-way"] * one_way, *names])
        # A guest may repeat the command for ever.
        if not cuts <= self._cuts:
            self.made.append(words)
        self._cuts |= cuts
        self._tell_all(f"partition {words}")

    def heal(self) -> None:
        if self._cuts:
            self._cuts.clear()
            self.made.clear()
            self._tell_all("heal")

    def tell_new(self, node: Node) -> None:
        """A partition outlasts the QEMUs of its nodes."""
        if self._cuts:
            self._tell(node)

    def _nics(self, places: Sequence[Place]) -> set[tuple[int, int]]:
        for place in places:
            self._config.check_place(place)
        return {(place.node, rail) for place in places
                for rail in range(self._config.rails)
                if place.rail in (None, rail)}

    def _tell_all(self, note: str) -> None:
        alive = [node for node in self._nodes if node.alive]
        for node in alive[:1]:
            node.note(note)
        for node in alive:
            self._tell(node)

    def _tell(self, node: Node) -> None:
        me = node.index
        for rail in range(self._config.rails):
            cuts = [(a, b) for on, a, b in self._cuts if on == rail]
            blocked = sum(1 << b for a, b in cuts if a == me)
            unheard = sum(1 << a for a, b in cuts if b == me)
            path = f"{DEVICES}/{network.netdev(rail)}"
            node.qmp("qom-set", path=path, property="blocked", value=blocked)
            node.qmp("qom-set", path=path, property="silent",
                     value=blocked | unheard)
