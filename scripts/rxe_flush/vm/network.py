# SPDX-License-Identifier: GPL-2.0-or-later
"""The guests' Ethernet: a socketpair for two, and QEMU's hub for more."""

import contextlib
import select
import socket
import threading
from collections.abc import Iterator
from pathlib import Path

from .. import process
from ..errors import Error
from ..progress import indent, tail
from .config import Config
from .options import option, stream_netdev

MTU = 4200  # a path MTU of 4096 plus the RoCEv2 headers
PREFIX_LENGTH = 24
_SOCKET_BUFFER = 1 << 20  # Linux doubles it, up to net.core.wmem_max


def address(node: int) -> str:
    return f"10.77.0.{node + 1}"


def mac(node: int) -> str:
    return f"52:54:00:77:00:{node + 1:02x}"


def _link() -> tuple[socket.socket, socket.socket]:
    """Room for a QP's whole window saves a wake-up each time it fills."""
    ends = socket.socketpair()
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
    return ends


class Cable:
    """One node's end of a link, which outlasts the node's QEMU."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end
        self._discarding = contextlib.ExitStack()

    def plug(self) -> int:
        """Return the descriptor for a new QEMU, at the start of a frame."""
        self._discarding.close()
        return self._end.fileno()

    def unplug(self) -> None:
        """Lose whatever is sent to the node, as a real network would."""
        self._discarding.close()
        self._discarding.enter_context(self._discard_in_background())

    def close(self) -> None:
        self._discarding.close()
        self._end.close()

    @contextlib.contextmanager
    def _discard_in_background(self) -> Iterator[None]:
        stop, stopped = socket.socketpair()
        thread = threading.Thread(target=self._discard, args=[stopped],
                                  daemon=True)
        thread.start()
        with stopped:
            with stop:
                yield
            thread.join()

    def _discard(self, stopped: socket.socket) -> None:
        # A dead QEMU may have read half a frame. Linux queues each write of
        # a frame whole, so the stream is in step again whenever it is empty.
        while True:
            ready, _, _ = select.select([self._end, stopped], [], [])
            if self._end not in ready or not self._end.recv(1 << 20):
                return


class Network:
    def __init__(self, config: Config, emulator: Path, folder: Path) -> None:
        self.cables: list[Cable] = []
        self._hub: process.Process | None = None
        self._log = folder / "hub.log"
        # A capture needs the hub too, in order to outlast any one node.
        if config.pcap or config.nodes > 2:
            self._start_hub(config, emulator)
        elif config.nodes == 2:
            self.cables = [Cable(end) for end in _link()]

    def check(self) -> None:
        if self._hub and self._hub.poll() is not None:
            raise Error("the network's hub has stopped:\n"
                        + indent(tail(self._log, 5)))
        if self._hub and b"stopping dump" in self._log.read_bytes():
            raise Error("the capture is incomplete, as it could not be "
                        "written; is the disk full?")

    def close(self) -> None:
        if self._hub:
            process.stop(self._hub)
        for cable in self.cables:
            cable.close()

    def _start_hub(self, config: Config, emulator: Path) -> None:
        if config.pcap:
            config.pcap.write_bytes(b"")
        pairs = [_link() for _ in range(config.nodes)]
        self.cables = [Cable(node_end) for node_end, _ in pairs]
        fds = [hub_end.fileno() for _, hub_end in pairs]
        # The unconnected port always accepts a frame, so the hub goes on
        # reading from a node even when all the others are paused.
        argv = [str(emulator), "-machine", "none", "-nodefaults", "-display",
                "none", "-netdev", "hubport,id=sink,hubid=0"]
        for node, fd in enumerate(fds):
            argv += [*stream_netdev(f"link{node}", fd), "-netdev",
                     f"hubport,id=port{node},hubid=0,netdev=link{node}"]
        if config.pcap:
            # A hub floods, so one link carries every frame.
            argv += ["-object", option("filter-dump", id="capture",
                                       netdev="link0", file=config.pcap)]
        with self._log.open("wb") as log:
            self._hub = process.spawn(argv, log, pass_fds=fds,
                                      orphan_signal="KILL", own_session=False)
        for _, hub_end in pairs:
            hub_end.close()
