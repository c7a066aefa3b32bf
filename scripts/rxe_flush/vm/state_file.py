# SPDX-License-Identifier: GPL-2.0-or-later
"""A node's state in a file, less the memory that has files of its own."""

import time
from collections.abc import Callable
from pathlib import Path

from ..errors import Error, Timeout
from .node import Node

# It has not moved, so it tells no switch.
INCOMING = ["-incoming", "defer", "-global", "migration.announce-rounds=0"]

_SECONDS = 120


def save(node: Node, file: Path) -> None:
    _migrate(node, "migrate", file)
    _wait(lambda: _is_saved(node))


def start_loading(node: Node, file: Path) -> None:
    """QEMU must have been started with INCOMING."""
    _migrate(node, "migrate-incoming", file)


def finish_loading(node: Node) -> None:
    _wait(lambda: node.qmp("query-status")["status"] != "inmigrate")


def _wait(done: Callable[[], object]) -> None:
    deadline = time.monotonic() + _SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise Timeout(f"a snapshot took over {_SECONDS} s")
        time.sleep(0.005)


def leave_out_files(node: Node, state: bool) -> None:
    node.qmp("migrate-set-capabilities", capabilities=[
        {"capability": "x-ignore-shared", "state": state}])


def _migrate(node: Node, command: str, file: Path) -> None:
    leave_out_files(node, True)
    node.qmp(command, channels=[{"channel-type": "main", "addr": {
        "transport": "file", "offset": 0, "filename": str(file)}}])


def _is_saved(node: Node) -> bool:
    info = node.qmp("query-migrate")
    if info["status"] == "failed":
        raise Error(f"cannot save {node.name}: {info.get('error-desc')}")
    return bool(info["status"] == "completed")
