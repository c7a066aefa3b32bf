# SPDX-License-Identifier: GPL-2.0-or-later
"""Taking a node back again and again to one moment, far faster than it boots.

A node's RAM is saved as a file, which a new QEMU maps privately. That QEMU is
then rewound in place, and so keeps the code that it has translated. The
cluster needs `ram_files` and `pmem`.
"""

from pathlib import Path

from . import network, state_file, topology
from .cmdline import DEVICES, Ram
from .node import Node
from .options import option
from .pmem import copy_sparsely


class Snapshot:
    def __init__(self, node: Node) -> None:
        """Save the node, which ends its QEMU."""
        assert node.machine.pmem
        self.node = node
        self._pmem = node.machine.pmem
        self._saved_pmem = self._pmem.path.with_suffix(".saved")
        self._state = self._pmem.path.with_suffix(".state")
        self._banks = topology.banks(node.machine.config)
        self.halted = False
        node.qmp("stop")
        state_file.save(node, self._state)
        node.kill()
        copy_sparsely(self._pmem.path, self._saved_pmem)

    def halt(self) -> None:
        """Stop the node until it is loaded, and lose what is sent to it."""
        if self.node.alive and not self.halted:
            self.halted = True
            self.node.qmp("stop")
            self._set_link(False)
            for bus in topology.root_buses(self.node.machine.config):
                self._set("pmem0", "reset", bus)
            self.node.agent.forget_jobs()
            self.node.monitor.forget_events()

    def load(self, keep_pmem: bool = False) -> None:
        """Take the node back, and leave it paused.

        With `keep_pmem`, the namespace holds what it holds now. Halt its peers
        first, unless their frames are to reach it.
        """
        node = self.node
        if not node.alive:
            self._launch(keep_pmem)
        self.halt()
        self.halted = False
        self._set_link(True)
        for bank in self._banks:
            self._set(bank.id, "restore", bank.size)
        # The namespace's metadata belongs with the RAM of the same moment.
        self._set("pmem0", "restore",
                  self._pmem.data_offset if keep_pmem else self._pmem.size)
        node.qmp("xen-load-devices-state", filename=str(self._state))
        node.rewound()

    def _launch(self, keep_pmem: bool) -> None:
        node = self.node
        node.kill()
        self.halted = False
        self._pmem.restore(self._saved_pmem, keep_pmem)
        stem = node.machine.ram_file
        node.launch([*(word for bank in self._banks
                       for word in _rewinder(bank.id, bank.file(stem))),
                     *_rewinder("pmem0", self._saved_pmem),
                     "-incoming", "defer"], Ram(stem, private=True))
        state_file.start_loading(node, self._state)
        state_file.finish_loading(node)
        node.stage = "running"

    def _set(self, memory: str, name: str, value: object) -> None:
        self.node.qmp("qom-set", path=f"{DEVICES}/rewind-{memory}",
                      property=name, value=value)

    def _set_link(self, up: bool) -> None:
        for nic in self.node.nics if self.node.cable else ():
            self.node.qmp("set_link", name=network.netdev(nic.rail), up=up)


def _rewinder(memory: str, file: Path) -> list[str]:
    return ["-device", option("rxe-flush-rewind", id=f"rewind-{memory}",
                              memdev=memory, file=file)]
