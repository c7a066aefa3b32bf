# SPDX-License-Identifier: GPL-2.0-or-later
"""Jobs in a guest: the host's end of the protocol in guest/init/init.h."""

import contextlib
import enum
import io
import itertools
import os
import re
import shlex
import signal
import socket
import struct
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import IO, NamedTuple

from ..errors import Error, Stopped, Timeout, UsageError
from .clock import HOST, Clock

Sink = Callable[[bytes], None]

CHUNK = 32 * 1024
MAX_PAYLOAD = 1 << 20
MAX_CAPTURE = 256 << 20
DEFAULT_TIMEOUT = 120.0

_MAX_ANSWERS = 64  # on their way; init awaits at most 16
_FIRST_AFTER_REWIND = 1 << 20  # above the number of any job from before
_HEADER = struct.Struct("<III")


class Message(enum.IntEnum):
    SPAWN = 0
    INPUT = 1
    SIGNAL = 2
    RESIZE = 3
    READY = 4
    STDOUT = 5
    STDERR = 6
    CONSUMED = 7
    EXIT = 8
    HOLD = 9
    REFRESH = 10
    ORDER = 11
    ANSWER = 12
    DEBUGGING = 13


@dataclass(frozen=True)
class Request:
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str = "/"
    uid: int = 0
    terminal: tuple[int, int] = (0, 0)  # rows and columns
    root: str = "/"

    def encode(self) -> bytes:
        strings = [self.root, self.cwd,
                   *(f"{k}={v}" for k, v in self.env.items()), *self.argv]
        if not self.argv or any("\0" in string for string in strings):
            raise UsageError("a command must not be empty or hold a NUL")
        payload = struct.pack("<IHHI", self.uid, *self.terminal, len(self.env))
        payload += b"".join(os.fsencode(s) + b"\0" for s in strings)
        if len(payload) > MAX_PAYLOAD:
            raise UsageError("a command and its environment are limited to "
                             f"{MAX_PAYLOAD >> 20} MiB")
        return payload


@dataclass(frozen=True)
class Result:
    title: str
    status: int
    stdout_bytes: bytes
    stderr_bytes: bytes
    cause: str = ""  # of the status, if the launcher knows one

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    def check(self) -> "Result":
        if self.status != 0:
            raise CommandFailed(self)
        return self


class CommandFailed(Error):
    def __init__(self, result: Result) -> None:
        super().__init__(f"{result.title} exited with status {result.status}:"
                         f"\n{result.stdout[-4000:]}{result.stderr[-4000:]}"
                         + result.cause)
        self.result = result


def pack(kind: Message, number: int, payload: bytes) -> bytes:
    return _HEADER.pack(kind, number, len(payload)) + payload


def messages(stream: IO[bytes]) -> Iterator[tuple[Message, int, bytes]]:
    """Read until the stream ends, or makes no sense."""
    with contextlib.suppress(OSError, ValueError, struct.error):
        while True:
            kind, number, length = _HEADER.unpack(stream.read(_HEADER.size))
            payload = stream.read(min(length, CHUNK))
            if len(payload) != length:
                return
            yield Message(kind), number, payload


class Job:
    """A process in a guest. Output with no sink is kept for the Result."""

    def __init__(self, title: str, send: Callable[[Message, bytes], None],
                 stdout: Sink | None, stderr: Sink | None,
                 clock: Clock = HOST) -> None:
        self.title = title
        self.clock = clock
        self.status: Future[int] = Future()
        self.explain: Callable[[int], str] = lambda status: ""
        self._send = send
        self._sinks = {Message.STDOUT: stdout, Message.STDERR: stderr}
        self._output = {stream: bytearray() for stream in self._sinks}
        self._refill: Callable[[], None] = lambda: None
        self._input_pending = False

    @property
    def running(self) -> bool:
        return not self.status.done()

    @property
    def output(self) -> str:
        """Both streams so far."""
        return b"".join(self._output.values()).decode(errors="replace")

    def wait(self, timeout: float | None = DEFAULT_TIMEOUT,
             check: bool = True) -> Result:
        """Wait for the end. On a timeout, kill the job and raise."""
        if not self.clock.wait(self.status.done, timeout):
            self.signal(signal.SIGKILL)
            raise Timeout(f"{self.title} was still running after {timeout:g} "
                          f"s:\n{self.output[-4000:]}")
        status = self.status.result()
        stdout, stderr = map(bytes, self._output.values())
        result = Result(self.title, status, stdout, stderr,
                        self.explain(status))
        return result.check() if check else result

    def wait_for_output(self, pattern: str,
                        timeout: float = DEFAULT_TIMEOUT) -> re.Match[str]:
        self.clock.wait(
            lambda: re.search(pattern, self.output) or not self.running,
            timeout)
        if match := re.search(pattern, self.output):
            return match
        problem = f"printing {pattern!r}:\n{self.output[-4000:]}"
        if self.running:
            raise Timeout(f"{self.title} ran {timeout:g} s without {problem}")
        raise Error(f"{self.title} exited with status {self.status.result()} "
                    f"without {problem}")

    def write(self, data: bytes,
              timeout: float | None = DEFAULT_TIMEOUT) -> None:
        """Send input, as fast as the job reads it, until the job ends."""
        for start in range(0, len(data), CHUNK):
            self._input_pending = True
            self._send(Message.INPUT, data[start:start + CHUNK])
            if not self.clock.wait(
                    lambda: not (self._input_pending and self.running),
                    timeout):
                raise Timeout(f"{self.title} does not read its input")
            if not self.running:
                return

    def write_from(self, source: Callable[[], bytes]) -> None:
        """Send a chunk each time that the last is read, until one is empty."""
        def refill() -> None:
            self._refill = lambda: None
            if data := source():
                self._refill, self._input_pending = refill, True
                self._send(Message.INPUT, data)

        refill()

    def unless_killed(self) -> "Future[int | None]":
        """Return its status, or None if its node is killed on purpose."""
        outcome: Future[int | None] = Future()

        def settle(status: "Future[int]") -> None:
            if not (error := status.exception()):
                outcome.set_result(status.result())
            elif isinstance(error, Stopped):
                outcome.set_result(None)
            else:
                outcome.set_exception(error)

        self.status.add_done_callback(settle)
        return outcome

    def close_input(self) -> None:
        self._send(Message.INPUT, b"")

    def signal(self, number: int = signal.SIGTERM) -> None:
        """Signal the job's whole process group."""
        self._send(Message.SIGNAL, struct.pack("<I", number))

    def resize(self, rows: int, columns: int) -> None:
        self._send(Message.RESIZE, struct.pack("<4H", rows, columns, 0, 0))

    def hold_output(self, held: bool) -> None:
        """Let the job block when it prints. A sink must not, for long."""
        self._send(Message.HOLD, struct.pack("<I", held))

    def deliver(self, kind: Message, payload: bytes) -> None:
        if kind == Message.EXIT:
            self.status.set_result(int.from_bytes(payload, "little"))
        elif kind == Message.CONSUMED:
            self._input_pending = False
            self._refill()
        elif sink := self._sinks[kind]:
            sink(payload)
        elif len(self._output[kind]) + len(payload) > MAX_CAPTURE:
            raise Error(f"{self.title} printed over {MAX_CAPTURE >> 20} MiB")
        else:
            self._output[kind] += payload
        self.clock.notify()

    def fail(self, error: Exception) -> None:
        self.status.set_exception(error)
        self.clock.notify()


class Order(NamedTuple):
    """An `rxe-flush` command that a program in the guest has given."""

    argv: list[str]
    reply: Callable[[int, str], None]
    is_current: Callable[[], bool]  # its guest has not gone back in time


class Agent:
    """The connection to one boot of one guest's init."""

    def __init__(self, node: int, connection: socket.socket, clock: Clock,
                 explain_loss: Callable[[], Error],
                 take_order: Callable[[Order], None] | None = None) -> None:
        self.ready: Future[None] = Future()
        self._name = f"node{node}"
        self._clock = clock
        self._explain_loss = explain_loss
        self._take_order = take_order
        self._answers = threading.Semaphore(_MAX_ANSWERS)
        self._rewinds = 0
        self._loss: Error | None = None
        self._jobs: dict[int, Job] = {}
        self._ids: Iterator[int] = itertools.count(1)
        self._successor: Agent | None = None
        self._registering = threading.Lock()
        self._unfinished = b""
        self._write = clock.attach(node, connection, self)

    @property
    def jobs(self) -> list[Job]:
        """The jobs that are still running."""
        return [job for job in list(self._jobs.values()) if job.running]

    def start(self, request: Request, stdout: Sink | None = None,
              stderr: Sink | None = None) -> Job:
        payload, number = request.encode(), next(self._ids)
        job = Job(f"{self._name}: `{shlex.join(request.argv)[:300]}`",
                  lambda kind, data: self._send(kind, number, data),
                  stdout, stderr, self._clock)
        with self._registering:
            if self._loss:
                raise self._loss
            self._jobs[number] = job
        self._send(Message.SPAWN, number, payload)
        return job

    def forget_jobs(self) -> None:
        """For a guest that has gone back to before they began."""
        self._jobs.clear()
        self._rewinds += 1
        # Only in virtual time is nothing still on its way.
        if self._clock.is_virtual:
            self._unfinished = b""
            self._ids = itertools.count(_FIRST_AFTER_REWIND)

    def refresh(self) -> None:
        """Set a restored guest's clock, and reseed its random numbers."""
        self._send(Message.REFRESH, 0, struct.pack(
            "<QQ32s", *divmod(self._clock.wall_clock_ns(), 10**9),
            self._clock.random_bytes(32)))

    def take_over(self, source: "Agent") -> None:
        """Follow a guest that is about to migrate here, with its jobs.

        They should be quiet meanwhile, as a message cannot be cut in two.
        """
        self._jobs, self._ids = source._jobs, source._ids
        source._successor = self
        self.ready.set_result(None)

    def _send(self, kind: Message, number: int, payload: bytes) -> None:
        if self._successor:
            self._successor._send(kind, number, payload)
        else:
            self._write(pack(kind, number, payload))

    def feed(self, data: bytes) -> bool:
        stream, done = io.BytesIO(data := self._unfinished + data), 0
        for message in messages(stream):
            done = stream.tell()
            self._dispatch(*message)
        self._unfinished = data[done:]
        if len(self._unfinished) < _HEADER.size:
            return True
        kind, _, length = _HEADER.unpack_from(self._unfinished)
        return bool(kind < len(Message) and length <= CHUNK)

    def lose(self) -> None:
        if not self._successor:
            self._fail_all(self._explain_loss())

    def _dispatch(self, kind: Message, number: int, payload: bytes) -> None:
        if kind == Message.READY:
            if self.ready.done():
                self._fail_jobs(Error(f"{self._name} rebooted"))
            else:
                self.ready.set_result(None)
                self._clock.notify()
        elif kind == Message.DEBUGGING:
            self._clock.hold()
        elif kind == Message.ORDER:
            self._order(number, payload)
        elif job := self._jobs.get(number):
            try:
                job.deliver(kind, payload)
            except Exception as error:
                job.signal(signal.SIGKILL)
                job.fail(error)
            if not job.running:
                self._jobs.pop(number, None)

    def _order(self, number: int, words: bytes) -> None:
        rewinds = self._rewinds

        def is_current() -> bool:
            return rewinds == self._rewinds

        def send(status: int, data: bytes) -> None:
            for at in (*range(0, len(data), CHUNK - 1), len(data)):
                if is_current():
                    self._send(Message.ANSWER, number,
                               bytes([status]) + data[at:at + CHUNK - 1])
            self._answers.release()

        def reply(status: int, text: str) -> None:
            """A guest that does not read must hold up nothing but itself."""
            if self._answers.acquire(blocking=False):
                self._clock.unblocked(
                    lambda: send(status, text.encode(errors="replace")))

        if self._take_order:
            argv = words.decode(errors="replace").split("\0")[1:-1]
            self._take_order(Order(argv, reply, is_current))

    def _fail_all(self, error: Error) -> None:
        with self._registering:
            self._loss = error
        if not self.ready.done():
            self.ready.set_exception(error)
            self._clock.notify()
        self._fail_jobs(error)

    def _fail_jobs(self, error: Error) -> None:
        for number in list(self._jobs):
            self._jobs.pop(number).fail(error)
