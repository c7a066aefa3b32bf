# SPDX-License-Identifier: GPL-2.0-or-later
"""The guests' Ethernets, one for each rail: their memory and descriptors.

The QEMUs do all the rest, in hw/rdma/link.
"""

import contextlib
import os
import struct
from dataclasses import dataclass
from pathlib import Path

from .. import disk, memfd
from ..errors import UsageError
from ..progress import say
from .config import MIB, Config, Place
from .options import option

MTU = 4200  # a path MTU of 4096 plus the RoCEv2 headers
PREFIX_LENGTH = 24

_CHANNEL_SIZE = MIB  # at most; only what is used takes memory
_PORT = struct.Struct("=72xQ176x")  # of a LinkPort, its overflows
_PENDING, _EPOCH = 0, 64  # offsets in it
_MAX_FRAME, _ETHERNET = 68 * 1024, 1
_PCAP_HEADER = struct.pack("=IHH8xII", 0xa1b2c3d4, 2, 4, _MAX_FRAME, _ETHERNET)
_PCAPNG_HEADER = struct.pack("=IIIHHqI", 0x0a0d0d0a, 28, 0x1a2b3c4d, 1, 0, -1,
                             28)


def address(node: int, rail: int = 0) -> str:
    return f"10.77.{rail}.{node + 1}"


def mac(node: int, rail: int = 0) -> str:
    return f"52:54:00:77:{rail:02x}:{node + 1:02x}"


def netdev(rail: int) -> str:
    return f"net{rail}"


def peer_mac(config: Config, text: str, rail: int) -> str:
    """Translate the fault `peer` for a NIC on this rail."""
    if text.strip().lower() == "any" or ":" in text:
        return text
    try:
        peer = Place.parse(text)
        config.check_place(peer)
    except UsageError as error:
        raise UsageError(f"peer: {error}") from None
    return mac(peer.node, rail if peer.rail is None else peer.rail)


@dataclass(frozen=True)
class Cable:
    """One node's port on every rail, which outlasts the node's QEMU."""

    port: int
    memories: tuple[int, ...]
    wakes: tuple[int, ...]
    capture: int | None

    @property
    def fds(self) -> list[int]:
        return [fd for fd in (*self.memories, *self.wakes, self.capture)
                if fd is not None]

    def qemu_args(self, rail: int) -> list[str]:
        settings: dict[str, object] = {"memory-fd": self.memories[rail]}
        if rail:
            settings["first"] = netdev(0)
        else:
            settings["port"] = self.port
            settings["wake-fds"] = ":".join(map(str, self.wakes))
        if self.capture is not None:
            settings["capture-fd"] = self.capture
            if len(self.memories) > 1:
                settings["capture-interface"] = rail
        return ["-device",
                option("rxe-flush-link", id=netdev(rail), **settings)]

    def take_down(self) -> None:
        """Tell the peers what a QEMU that was killed could not."""
        for memory in self.memories:
            at = self.port * _PORT.size + _EPOCH
            epoch, = struct.unpack("=I", os.pread(memory, 4, at))
            os.pwrite(memory, struct.pack("=I", (epoch | 1) + 1 & 0xffffffff),
                      at)
            # All bits, so that no peer's is lost by this plain write.
            for port in range(len(self.wakes)):
                os.pwrite(memory, b"\xff" * 4, port * _PORT.size + _PENDING)
        for wake in self.wakes:
            os.write(wake, struct.pack("=Q", 1))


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
                at = cable.port * _PORT.size
                if dropped := sum(_PORT.unpack(os.pread(fd, _PORT.size, at))[0]
                                  for fd in cable.memories):
                    say(f"frames dropped because node{cable.port} took none "
                        f"for 1 s: {dropped}")

    def _keep(self, fd: int) -> int:
        self._fds.callback(os.close, fd)
        return fd

    def _lay_cables(self, config: Config) -> None:
        size = config.nodes ** 2 * _CHANNEL_SIZE
        memories = tuple(self._keep(memfd.create("rxe-flush-link", size))
                         for _ in range(config.rails))
        eventfd = getattr(os, "eventfd")  # which Debian 12's mypy lacks
        wakes = tuple(self._keep(eventfd(0)) for _ in range(config.nodes))
        capture = (self._start_capture(config.pcap, config.rails)
                   if config.pcap else None)
        self.cables = [Cable(port, memories, wakes, capture)
                       for port in range(config.nodes)]

    def _start_capture(self, path: Path, rails: int) -> int:
        """Only pcapng can say where a frame was, but more tools read pcap."""
        file = self._fds.enter_context(path.open("wb", buffering=0))
        with disk.writing(path):
            file.write(_PCAP_HEADER if rails == 1 else b"".join(
                [_PCAPNG_HEADER, *map(_pcapng_interface, range(rails))]))
        return file.fileno()


def _pcapng_interface(rail: int) -> bytes:
    name_option, name = 2, f"rail{rail}".encode()
    return struct.pack("=IIH2xIHH8s4xI", 1, 36, _ETHERNET, _MAX_FRAME,
                       name_option, len(name), name, 36)
