# SPDX-License-Identifier: GPL-2.0-or-later
"""The time in which guests run, and through which all waits for them go.

This is the host's. A seeded run has its own, in lockstep.py, which passes only
while somebody waits.
"""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

Condition = Callable[[], object]
Send = Callable[[bytes], None]

_T = TypeVar("_T")
_READ_SIZE = 1 << 16


class Listener(Protocol):
    """Takes what a guest's init says."""

    def feed(self, data: bytes) -> bool:
        """Return whether it makes sense."""

    def lose(self) -> None:
        """There will be no more."""


class Clock:
    is_virtual = False
    fds: Sequence[int] = ()  # that each QEMU needs

    def __init__(self) -> None:
        self._changed = threading.Condition()

    def now(self) -> float:
        """Return seconds since some moment."""
        return time.monotonic()

    def wall_clock_ns(self) -> int:
        return time.time_ns()

    def random_bytes(self, count: int) -> bytes:
        return os.urandom(count)

    def cpu_seconds(self) -> float:
        """Return what the guests have computed, if that is what time costs."""
        return 0

    def wait(self, done: Condition, timeout: float | None) -> bool:
        """Return whether the condition came true. Only guests change it."""
        with self._changed:
            return bool(self._changed.wait_for(done, timeout))

    def sleep(self, seconds: float) -> None:
        self.wait(lambda: False, seconds)

    def notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def attach(self, node: int, connection: socket.socket,
               listener: Listener) -> Send:
        """Join a new QEMU's init to a listener."""
        sending = threading.RLock()  # signal handlers send too

        def send(data: bytes) -> None:
            # The reading thread is the one that reports a lost connection.
            with sending, contextlib.suppress(OSError):
                connection.sendall(data)

        def read() -> None:
            with connection, contextlib.suppress(OSError):
                while ((data := connection.recv(_READ_SIZE))
                       and listener.feed(data)):
                    pass
            listener.lose()

        threading.Thread(target=read, daemon=True).start()
        return send

    def detach(self, node: int) -> None:
        """Its QEMU has been ended."""

    def lasting(self, start: Callable[[], _T]) -> _T:
        """Start a QEMU from a thread that will outlive it."""
        return start()

    def unblocked(self, send: Callable[[], None]) -> None:
        """Send to a guest that may not be reading."""
        threading.Thread(target=send, daemon=True).start()

    def pass_until(self, done: Condition) -> None:
        """Have time pass, for a caller that waits in some other way."""

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Somebody gives input at the host's pace meanwhile."""
        yield

    def hold(self) -> None:
        """A debugger is waiting for that person."""


HOST = Clock()
