# SPDX-License-Identifier: GPL-2.0-or-later
"""A seeded run's virtual time: the launcher's end of hw/lockstep/control.h.

The guests run only during a step, and the launcher acts only between two. So
where its actions fall depends on what it has been told, and not on the host.
"""

import collections
import contextlib
import enum
import hashlib
import mmap
import os
import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from .. import memfd
from .clock import Clock, Condition, Listener, Send
from .config import EPOCH, MIB
from .disturbances import Disturbance
from .journal import Journal

_T = TypeVar("_T")

_SECOND = 10**9
_ORDER = struct.Struct("=qII")
_RECORD = struct.Struct("=IIqQ")
# Of LockstepMemory: broken, arrived, and its window's end and active nodes
_MEMORY = struct.Struct("=IIqI")
_MEMORY_SIZE = 256 * MIB  # mostly for the shares' files, of 32 bytes each
_READ_SIZE = 1 << 18
_LONGEST_STEP = _SECOND
_WATCHED_STEP = _SECOND // 50
_IDLE_SECONDS = 0.02
_SETTLING_SECONDS = 5


class _Kind(enum.IntEnum):
    STAND = 0
    OUTPUT = 1
    INPUT = 2
    CHANGE = 3
    DISTURBANCE = 4


class _Record(NamedTuple):
    time: int
    node: int
    kind: int
    value: int
    data: bytes


class _Member:
    def __init__(self, node: int, connection: socket.socket,
                 listener: Listener) -> None:
        self.node = node
        self.connection = connection
        self.listener = listener
        self.input: collections.deque[bytes] = collections.deque()
        self.records: list[_Record] = []
        self.ordered = self.gone = False
        self._received = bytearray()

    def order(self, until: int, members: int) -> bytes:
        """Return the input that went with it."""
        data = b"".join(self.input.popleft() for _ in range(len(self.input)))
        self.ordered = True
        with contextlib.suppress(OSError):  # `receive` notices
            self.connection.sendall(_ORDER.pack(until, members, len(data))
                                    + data)
        return data

    def receive(self) -> None:
        received, at = self._received, 0
        size = len(received)
        with contextlib.suppress(OSError):
            received += self.connection.recv(_READ_SIZE)
        if len(received) == size:
            self.ordered, self.gone = False, True
        while at + _RECORD.size <= len(received):
            kind, length, when, value = _RECORD.unpack_from(received, at)
            if (end := at + _RECORD.size + length) > len(received):
                break
            self.records.append(_Record(when, self.node, kind, value,
                                        bytes(received[end - length:end])))
            self.ordered &= kind != _Kind.STAND
            at = end
        del received[:at]


class _FairLock:
    """A re-entrant lock that is not taken back while another thread waits."""

    def __init__(self) -> None:
        self._lock, self._turnstile = threading.RLock(), threading.Lock()
        self._own = threading.local()

    def __enter__(self) -> None:
        depth = getattr(self._own, "depth", 0)
        if depth:
            self._lock.acquire()
        else:
            with self._turnstile:
                self._lock.acquire()
        self._own.depth = depth + 1

    def __exit__(self, *exception: object) -> None:
        self._own.depth -= 1
        self._lock.release()


class Lockstep(Clock):
    is_virtual = True

    def __init__(self) -> None:
        super().__init__()
        self.standing = _FairLock()  # no step is taken while it is held
        self._fd = memfd.create("rxe-flush-lockstep", _MEMORY_SIZE)
        self.fds = [self._fd]
        self._memory = mmap.mmap(self._fd, _MEMORY_SIZE)
        self._members: dict[int, _Member] = {}
        self._parent = ThreadPoolExecutor(1)
        self._tasks: collections.deque[Callable[[], None]] = (
            collections.deque())
        self._doing_tasks = self._held = False
        self._watchers = self._instructions = self._draws = 0
        self._typed = threading.Event()
        self._mark = b""
        self.begin(0, Journal())

    def close(self) -> None:
        self._parent.shutdown()
        self._memory.close()
        os.close(self._fd)

    def begin(self, seed: int, journal: Journal) -> None:
        """Start a run, and keep its account there."""
        self.journal = journal
        self.disturbances: list[Disturbance] = []
        self.changed_files: set[str] = set()  # each as TAG/PATH
        self._seed = seed
        self._began = self._now_ns()

    def mark(self) -> None:
        self._mark = self._memory[:self._used()]

    def go_back(self) -> None:
        """Return to the mark, as all nodes are about to."""
        self._memory[:self._used()] = self._mark.ljust(self._used(), b"\0")
        self._draws = 0
        self._tasks.clear()
        for member in self._members.values():
            member.input.clear()

    def _used(self) -> int:
        """Past its first part, the memory is filled with no holes."""
        return min(os.lseek(self._fd, MIB, os.SEEK_HOLE), _MEMORY_SIZE)

    def _now_ns(self) -> int:
        return int(_MEMORY.unpack_from(self._memory)[2])

    def now(self) -> float:
        with self.standing:
            return self._now_ns() / _SECOND

    def wall_clock_ns(self) -> int:
        with self.standing:
            return EPOCH * _SECOND + self._now_ns()

    def random_bytes(self, count: int) -> bytes:
        self._draws += 1
        return hashlib.shake_128(
            f"{self._seed} {self._draws}".encode()).digest(count)

    def cpu_seconds(self) -> float:
        return self._instructions / _SECOND

    def attach(self, node: int, connection: socket.socket,
               listener: Listener) -> Send:
        member = _Member(node, connection, listener)

        def send(data: bytes) -> None:
            member.input.append(data)
            self._typed.set()

        with self.standing:
            self._members = dict(sorted((self._members | {node: member})
                                        .items()))
        return send

    def detach(self, node: int) -> None:
        with self.standing:
            if member := self._members.pop(node, None):
                member.connection.close()
                member.listener.lose()

    def lasting(self, start: Callable[[], _T]) -> _T:
        return self._parent.submit(start).result()

    def unblocked(self, send: Callable[[], None]) -> None:
        send()

    def after_step(self, task: Callable[[], None]) -> None:
        """Do this once all that the guests have said has been heard."""
        self._tasks.append(task)

    def pass_until(self, done: Condition) -> None:
        threading.Thread(target=self.wait, args=[done, None],
                         daemon=True).start()

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        self._watchers += 1
        try:
            yield
        finally:
            self._watchers -= 1

    def hold(self) -> None:
        self._held = True

    def wait(self, done: Condition, timeout: float | None) -> bool:
        with self.standing:
            deadline = (None if timeout is None
                        else self._now_ns() + round(timeout * _SECOND))
        while True:
            with self.standing:
                self._do_tasks()
                if done():
                    return True
                if deadline is not None and self._now_ns() >= deadline:
                    return False
                rest = self._advance(deadline)
            if rest > 0:
                self._typed.wait(rest)

    def _do_tasks(self) -> None:
        """A task may wait, and the next must not start meanwhile."""
        while self._tasks and not self._doing_tasks:
            self._doing_tasks = True
            try:
                self._tasks.popleft()()
            finally:
                self._doing_tasks = False

    def _advance(self, deadline: int | None) -> float:
        """Return how long the host is to rest, unless there is input."""
        self._typed.clear()
        self._held &= bool(self._watchers) and not any(
            member.input for member in self._members.values())
        if self._held:
            return _IDLE_SECONDS
        start, host_start = self._now_ns(), time.monotonic()
        instructions = self._instructions
        until = start + (_WATCHED_STEP if self._watchers else _LONGEST_STEP)
        self._step(min(until, deadline or until))
        if self._watchers:
            # For a person, time must not fly while the guests are idle.
            return ((self._now_ns() - start) / _SECOND
                    - (time.monotonic() - host_start))
        all_paused = instructions == self._instructions
        return _IDLE_SECONDS * (all_paused and not deadline)

    def _step(self, until: int) -> None:
        members = list(self._members.values())
        mask = sum(1 << member.node for member in members)
        try:
            for member in members:
                self.journal.note_sent(member.order(until, mask))
            self._await_stand(members, None)
        except BaseException:
            # Or the QEMUs would answer no command.
            self._memory[0] = 1
            self._await_stand(members, _SETTLING_SECONDS * 1000)
            raise
        finally:
            end = self._now_ns() if members else until
            _MEMORY.pack_into(self._memory, 0, 0, 0, end, 0)
        self._hear(members)

    def _await_stand(self, members: list[_Member],
                     patience_ms: int | None) -> None:
        waiting = {it.connection.fileno(): it for it in members if it.ordered}
        readable = select.poll()
        for fd in waiting:
            readable.register(fd, select.POLLIN)
        while waiting and (ready := readable.poll(patience_ms)):
            for fd, _ in ready:
                (member := waiting[fd]).receive()
                if member.gone:
                    self._memory[0] = 1  # so that nobody waits for it
                if not member.ordered:
                    readable.unregister(fd)
                    del waiting[fd]

    def _hear(self, members: list[_Member]) -> None:
        records = sorted((it for member in members for it in member.records),
                         key=lambda it: (it.time, it.node))
        by_node, digests = {member.node: member for member in members}, {}
        for member in members:
            member.records = []
        for when, node, kind, value, data in records:
            member = by_node[node]
            if kind == _Kind.OUTPUT:
                member.gone |= not member.listener.feed(data)
            elif kind == _Kind.STAND:
                digests[node] = value
                self._instructions += int.from_bytes(data, "little")
            elif kind == _Kind.INPUT:
                self.journal.note_input(os.fsdecode(data), value)
            elif kind == _Kind.CHANGE:
                self.changed_files.add(os.fsdecode(data))
            else:
                self.disturbances.append(Disturbance(
                    node, data.decode(), when - self._began, value))
        self.journal.note_stand(self._now_ns() - self._began, digests)
        for member in members:
            if member.gone:
                self.detach(member.node)
