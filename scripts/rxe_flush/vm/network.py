# SPDX-License-Identifier: GPL-2.0-or-later
"""The guests' Ethernet: the memory and descriptors of a link.

The QEMUs do all the rest, in hw/rdma/link.
"""

import contextlib
import os
import struct
from dataclasses import dataclass
from pathlib import Path

from .. import disk, memfd
from ..progress import say
from .config import MIB, Config
from .options import option

MTU = 4200  # a path MTU of 4096 plus the RoCEv2 headers
PREFIX_LENGTH = 24
NETDEV = "net0"

_CHANNEL_SIZE = MIB  # at most; only what is used takes memory
_PORT = struct.Struct("=72xQ176x")  # of a LinkPort, its overflows
# Version 2.4, frames of up to 68 KiB, Ethernet
_PCAP_HEADER = struct.pack("=IHH8xII", 0xa1b2c3d4, 2, 4, 68 * 1024, 1)


def address(node: int) -> str:
    return f"10.77.0.{node + 1}"


def mac(node: int) -> str:
    return f"52:54:00:77:00:{node + 1:02x}"


@dataclass(frozen=True)
class Cable:
    """One node's port, which outlasts the node's QEMU."""

    port: int
    memory: int
    wakes: tuple[int, ...]
    capture: int | None

    @property
    def fds(self) -> list[int]:
        return [fd for fd in (self.memory, *self.wakes, self.capture)
                if fd is not None]

    @property
    def qemu_args(self) -> list[str]:
        return ["-device", option("rxe-flush-link", **{
            "id": NETDEV, "port": self.port, "memory-fd": self.memory,
            "wake-fds": ":".join(map(str, self.wakes)),
            "capture-fd": -1 if self.capture is None else self.capture})]


class Network:
    def __init__(self, config: Config) -> None:
        self.cables: list[Cable] = []
        with contextlib.ExitStack() as self._fds:
            if config.pcap or config.nodes > 1:
                self._lay_cables(config)
            self._fds = self._fds.pop_all()

    def close(self) -> None:
        """Say what was dropped. The nodes must have been ended."""
        cables, self.cables = self.cables, []
        with self._fds:
            for cable in cables:
                dropped, = _PORT.unpack(os.pread(cable.memory, _PORT.size,
                                                 cable.port * _PORT.size))
                if dropped:
                    say(f"frames dropped because node{cable.port} took none "
                        f"for 1 s: {dropped}")

    def _keep(self, fd: int) -> int:
        self._fds.callback(os.close, fd)
        return fd

    def _lay_cables(self, config: Config) -> None:
        memory = self._keep(memfd.create("rxe-flush-link",
                                         config.nodes ** 2 * _CHANNEL_SIZE))
        eventfd = getattr(os, "eventfd")  # which Debian 12's mypy lacks
        wakes = tuple(self._keep(eventfd(0)) for _ in range(config.nodes))
        capture = self._start_capture(config.pcap) if config.pcap else None
        self.cables = [Cable(port, memory, wakes, capture)
                       for port in range(config.nodes)]

    def _start_capture(self, path: Path) -> int:
        file = self._fds.enter_context(path.open("wb", buffering=0))
        with disk.writing(path):
            file.write(_PCAP_HEADER)
        return file.fileno()
