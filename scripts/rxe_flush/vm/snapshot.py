# SPDX-License-Identifier: GPL-2.0-or-later
"""Taking a node back again and again to one moment, far faster than it boots.

Its QEMU is rewound in place, and so keeps the code that it has translated.
"""

from pathlib import Path

from . import network, state_file, topology
from .cmdline import DEVICES, PMEM_ID, Ram, rewinder
from .config import RXE_FLUSH
from .node import Node
from .pmem import copy_sparsely


class _Moment:
    def __init__(self, node: Node, state: Path) -> None:
        self.node = node
        self.halted = False
        self._state = state
        self._banks = topology.banks(node.machine.config)
        node.qmp("stop")

    def halt(self) -> None:
        """Stop the node until it is loaded, and lose what is sent to it."""
        if self.node.alive and not self.halted:
            self.halted = True
            self.node.qmp("stop")
            self._set_link(False)
            for bus in topology.root_buses(self.node.machine.config):
                self._set(self._banks[0].id, "reset", bus)
            self.node.agent.forget_jobs()
            self.node.monitor.forget_events()

    def _load(self, pmem_bytes: int) -> None:
        node = self.node
        self.halt()
        self.halted = False
        for nic in node.nics:
            nic.renew()
        self._set_link(True)
        self._set_memory("restore", pmem_bytes)
        node.qmp("xen-load-devices-state", filename=str(self._state))
        node.rewound()

    def _set_memory(self, name: str, pmem_bytes: int) -> None:
        for bank in self._banks:
            self._set(bank.id, name, bank.size)
        if pmem_bytes:
            self._set(PMEM_ID, name, pmem_bytes)

    def _set(self, memory: str, name: str, value: object) -> None:
        self.node.qmp("qom-set", path=f"{DEVICES}/rewind-{memory}",
                      property=name, value=value)

    def _set_link(self, up: bool) -> None:
        for nic in self.node.nics if self.node.cable else ():
            self.node.qmp("set_link", name=network.netdev(nic.rail), up=up)


class Mark(_Moment):
    """A moment of a seeded node, which lasts as long as its QEMU."""

    def __init__(self, node: Node, folder: Path) -> None:
        super().__init__(node, folder / f"{node.name}.state")
        machine = node.machine
        self._qemu = node.qemu
        self._pmem_bytes = (machine.pmem.size
                            if machine.pmem and machine.config.restarts else 0)
        self._make_durable()
        node.qmp("xen-save-devices-state", filename=str(self._state),
                 live=False)
        self._set_memory("mark", self._pmem_bytes)

    @property
    def is_intact(self) -> bool:
        return self.node.alive and self.node.qemu is self._qemu

    def load(self) -> None:
        """Take the node back, and leave it paused."""
        self._load(self._pmem_bytes)
        self._make_durable()

    def _make_durable(self) -> None:
        machine = self.node.machine
        if machine.pmem and (machine.nic == RXE_FLUSH
                             or machine.config.power_can_fail):
            self.node.set("power-fail-restart", True)


class Snapshot(_Moment):
    """A moment that outlasts the node's QEMU, as its RAM is in a file.

    The cluster needs `ram_files` and `pmem`.
    """

    def __init__(self, node: Node) -> None:
        """Save the node, which ends its QEMU."""
        assert node.machine.pmem
        self._pmem = node.machine.pmem
        super().__init__(node, self._pmem.path.with_suffix(".state"))
        state_file.save(node, self._state)
        node.kill()
        copy_sparsely(self._pmem.path, self._pmem.saved)

    def load(self, keep_pmem: bool = False) -> None:
        """Take the node back, and leave it paused.

        With `keep_pmem`, the namespace holds what it holds now. Halt its peers
        first, unless their frames are to reach it.
        """
        if not self.node.alive:
            self._launch(keep_pmem)
        # The namespace's metadata belongs with the RAM of the same moment.
        self._load(self._pmem.data_offset if keep_pmem else self._pmem.size)
        self.node.sow()

    def _launch(self, keep_pmem: bool) -> None:
        node = self.node
        node.kill()
        self.halted = False
        self._pmem.restore(self._pmem.saved, keep_pmem)
        stem = node.machine.ram_file
        node.launch([*(word for bank in self._banks
                       for word in rewinder(bank.id, bank.file(stem))),
                     *rewinder(PMEM_ID, self._pmem.saved),
                     *state_file.INCOMING], Ram(stem, private=True))
        state_file.start_loading(node, self._state)
        state_file.finish_loading(node)
        node.stage = "running"
