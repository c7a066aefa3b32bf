# SPDX-License-Identifier: GPL-2.0-or-later
"""A cluster's seeded runs: where each starts from, and its account.

Booting and setting up do not depend on the seed. That state is the origin, and
every run starts by loading it, be it the first or the thousandth.
"""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path

from ..build.artifacts import Artifacts
from ..progress import indent, say
from . import disturbances, folders, journal
from .config import RXE_FLUSH, Config
from .disturbances import Disturbance, NodeSeed
from .journal import Journal
from .lockstep import Lockstep
from .node import Node
from .snapshot import Mark

# Leaves the usual libraries in the page cache. Only code that is there stays
# translated from one run to the next.
WARM_UP = """
for name in ibverbs rdmacm nl-3 nl-route-3 m gcc_s stdc++; do
    set -- "$@" /usr/lib/*-linux-gnu/lib$name.so.[0-9]
done
cat "$@" /usr/lib/*/libibverbs/*.so /bin/sleep > /dev/null 2>&1
ibv_devinfo
true
"""


class Runs:
    def __init__(self, config: Config, nodes: Sequence[Node]) -> None:
        """`nodes` may be filled in later."""
        self.clock = Lockstep()
        self._config = config
        self._nodes = nodes
        self._marks: list[Mark] = []
        self._inputs: dict[str, int] = {}
        self._seed = 0
        self._disturb: Sequence[str] = ()
        self._concluded = False
        self._earlier = config.journal and Journal.read(config.journal)

    @property
    def can_go_back(self) -> bool:
        return all(mark.is_intact for mark in self._marks)

    @property
    def disturbances(self) -> list[Disturbance]:
        """Those of the present run so far."""
        return [*(Disturbance(node.index, disturbances.SHUFFLE)
                  for node in self._nodes if node.seed and node.seed.shuffles
                  and node.machine.nic == RXE_FLUSH),
                *self.clock.disturbances]

    def note_inputs(self, built: Artifacts) -> None:
        """Call this before the guests start."""
        files = {"QEMU": [built.emulator],
                 "the guests' kernel": [built.kernel],
                 "the guests' image": [built.image.disk, *built.layers],
                 "the guests' module, provider and init": [built.initramfs]}
        values: dict[str, object] = {
            **{name: [(it.parent.name, it.stat().st_size) for it in paths]
               for name, paths in files.items()},
            **{journal.VARIABLE + name: value for name, value
               in folders.environment(self._config).items()},
            **{f"{node.name}'s pmem": node.machine.pmem.checksum()
               for node in self._nodes if node.machine.pmem},
            "the seed": (self._config.seed, self._config.disturb),
            "the guests' options": self._shape()}
        for name, value in values.items():
            self.clock.journal.note_input(name,
                                          zlib.crc32(ascii(value).encode()))

    def _shape(self) -> object:
        config = self._config
        return (config.nics, config.rails, config.soft_rails, config.cpus,
                config.memory, config.provider, config.packages,
                [(it.place, it.name, it.value)
                 for it in config.device_options],
                [str(it.target) for it in config.shares], bool(config.root),
                bool(config.pmem))

    def mark_origin(self, folder: Path) -> None:
        """A cluster that has snapshots of its own takes no marks."""
        if not self._config.ram_files:
            for job in [node.start(WARM_UP) for node in self._nodes]:
                job.wait(check=False)
            self._marks = [Mark(node, folder) for node in self._nodes]
            self.clock.mark()
        self._inputs = self.clock.journal.inputs | {
            "the guests as they booted": int(self.clock.journal.digest, 16)}

    def go_back(self, seed: int, disturb: Sequence[str]) -> None:
        """Return to the origin, with the nodes stopped."""
        self._seed, self._disturb, self._concluded = seed, disturb, False
        for node in self._nodes:
            node.seed = NodeSeed.of(node.index, seed, disturb)
        for mark in self._marks:
            mark.halt()
        if self._marks:
            self.clock.go_back()
        for mark in self._marks:
            mark.load()

    def begin(self) -> None:
        self.clock.begin(self._seed, Journal(self._inputs))
        for node in self._nodes:
            node.sow()
            node.qmp("cont")
            node.agent.refresh()

    def abandon(self) -> None:
        """A run that was cut short is not one to compare others with."""
        self._concluded = True

    def conclude(self, *identity: object) -> None:
        """Say whether this is the run that was made before.

        With no journal of the user's, that is the last one of this `identity`.
        """
        if self._concluded:
            return
        self._concluded = True
        path, earlier = self._config.journal, self._earlier
        if not path and identity:
            path = journal.kept_path(self._seed, self._disturb, self._shape(),
                                     os.getcwd(), *identity)
            earlier = Journal.read(path)
        if not path:
            return
        present = self.clock.journal
        say(f"seed {self._seed} gave the digest {present.digest}")
        if missed := sorted({*self._disturb} - {disturbances.ALL}
                            - {it.word for it in self.disturbances}):
            say(f"--disturb: this run had no {', '.join(missed)}")
        if earlier and (lines := present.differences(earlier, self._describe)):
            which = (f"the run in {path}" if self._config.journal
                     else "the last run with this seed and command")
            same = present.digest == earlier.digest
            verdict = (f"repeats {which}, though" if same
                       else f"is not a repeat of {which}")
            say(f"this {verdict}:\n{indent(lines)}")
        if not (earlier and self._config.journal):
            present.write(path)

    def _describe(self, name: str) -> str:
        """The shares name a file TAG/PATH, and a part of it after //."""
        tag, slash, path = name.partition("//")[0].partition("/")
        if not (slash or "//" in name):
            return name
        mount = folders.tagged(self._config).get(tag)
        return str(Path(mount.target if mount else "/", path))
