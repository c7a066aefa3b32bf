# SPDX-License-Identifier: GPL-2.0-or-later
"""The guests' Ethernet: a socketpair for two, and a switch for more."""

import contextlib
import fcntl
import select
import socket
import subprocess
import termios
import threading
from collections.abc import Iterator
from pathlib import Path

from .. import process
from ..errors import Error
from ..progress import indent, say, tail
from .config import Config

MTU = 4200  # a path MTU of 4096 plus the RoCEv2 headers
PREFIX_LENGTH = 24
_SOCKET_BUFFER = 1 << 20  # Linux doubles it, up to net.core.wmem_max
_LEAST_SOCKET_BUFFER = 1 << 16  # takes a batch of frames in one piece
_DRAIN_SECONDS = 60


def address(node: int) -> str:
    return f"10.77.0.{node + 1}"


def mac(node: int) -> str:
    return f"52:54:00:77:00:{node + 1:02x}"


def _link(nodes: int) -> tuple[socket.socket, socket.socket]:
    """Room for a QP's whole window saves a wake-up each time it fills.

    A node's peers share that room, so that a frame waits little longer when
    they all send to it.
    """
    size = max(_SOCKET_BUFFER // max(nodes - 1, 1), _LEAST_SOCKET_BUFFER)
    ends = socket.socketpair()
    for end in ends:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, size)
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

    @property
    def drained(self) -> bool:
        """Whether all that was sent, in either direction, has been read."""
        return not any(any(fcntl.ioctl(self._end, queue, bytes(4)))
                       for queue in (termios.FIONREAD, termios.TIOCOUTQ))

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
    def __init__(self, config: Config, switch: Path, folder: Path) -> None:
        self.cables: list[Cable] = []
        self._switch: process.Process | None = None
        self._log = folder / "switch.log"
        self._failure_raised = False
        if config.pcap or config.nodes > 2:
            self._start_switch(config, switch)
        elif config.nodes == 2:
            self.cables = [Cable(end) for end in _link(config.nodes)]

    def check(self) -> None:
        if self._switch and (status := self._switch.poll()):
            self._failure_raised = True
            raise Error("the network's switch has stopped:\n" + indent(
                tail(self._log, 5) or [f"its status is {status}"]))

    def close(self) -> None:
        """Finish the capture, and say what the switch has dropped.

        The nodes must have been ended.
        """
        for cable in self.cables:
            cable.close()
        if not self._switch or self._failure_raised:
            return
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._switch.wait(_DRAIN_SECONDS)
        finally:
            process.stop(self._switch)
        self.check()
        for line in self._log.read_text().splitlines():
            say(line)

    def _start_switch(self, config: Config, program: Path) -> None:
        with contextlib.ExitStack() as ours:
            argv, fds = [str(program)], []
            if config.pcap:
                argv.append("-c")
                fds.append(ours.enter_context(config.pcap.open("wb")).fileno())
            for _ in range(config.nodes):
                node_end, port = _link(config.nodes)
                self.cables.append(Cable(node_end))
                fds.append(ours.enter_context(port).fileno())
            self._switch = process.spawn(
                [*argv, *map(str, fds)],
                ours.enter_context(self._log.open("wb")), pass_fds=fds,
                orphan_signal="KILL", own_session=False)
