# SPDX-License-Identifier: GPL-2.0-or-later
"""Starting a node again and again from one moment, faster than it boots.

This is QEMU's VM templating. The node's RAM is a file, which each new QEMU
maps privately, so that only the devices' state has to be loaded. The cluster
needs `ram_files` and `pmem`, and QEMU saves no guest with a 9p mount.
"""

import time
from collections.abc import Callable

from ..errors import Error, Timeout
from .node import Node
from .pmem import copy_sparsely

_SECONDS = 120


class Snapshot:
    def __init__(self, node: Node) -> None:
        """Save the node, which ends its QEMU."""
        assert node.machine.pmem
        self._node = node
        self._pmem = node.machine.pmem
        self._saved_pmem = self._pmem.path.with_suffix(".saved")
        self._channels = [{"channel-type": "main", "addr": {
            "transport": "file", "offset": 0,
            "filename": str(self._pmem.path.with_suffix(".state"))}}]
        node.qmp("stop")
        self._migrate("migrate")
        self._wait(self._is_saved)
        node.kill()
        copy_sparsely(self._pmem.path, self._saved_pmem)

    def load(self, keep_pmem: bool = False) -> None:
        """Replace the node's QEMU, and do not wait. Follow it with `resume`.

        With `keep_pmem`, /dev/dax0.0 holds what it holds now.
        """
        self._node.kill()
        self._pmem.restore(self._saved_pmem, keep_pmem)
        self._node.launch(from_snapshot=True)

    def resume(self) -> None:
        node = self._node
        self._migrate("migrate-incoming")
        self._wait(self._is_loaded)
        node.qmp("cont")
        node.stage = "running"

    def _migrate(self, command: str) -> None:
        self._node.qmp("migrate-set-capabilities", capabilities=[
            {"capability": "x-ignore-shared", "state": True}])
        self._node.qmp(command, channels=self._channels)

    def _is_saved(self) -> bool:
        info = self._node.qmp("query-migrate")
        if info["status"] == "failed":
            raise Error(f"cannot save {self._node.name}: "
                        f"{info.get('error-desc')}")
        return bool(info["status"] == "completed")

    def _is_loaded(self) -> bool:
        return bool(self._node.qmp("query-status")["status"] != "inmigrate")

    def _wait(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _SECONDS
        while not done():
            if time.monotonic() > deadline:
                raise Timeout(f"{self._node.name}'s snapshot took over "
                              f"{_SECONDS} s")
            time.sleep(0.005)
