# SPDX-License-Identifier: GPL-2.0-or-later
"""Joining a job's streams to the launcher's own."""

import contextlib
import os
import select
import signal
import termios
import threading
import tty
from collections.abc import Iterator

from . import disk
from .vm.agent import CHUNK, Job

_MAX_LINE = 1 << 20
_EOF_KEY = b"\x04"
_PATIENCE_SECONDS = 1
_writing = threading.Lock()


class Output:
    """Writes to a descriptor: as it comes, or by lines if it has a prefix."""

    def __init__(self, fd: int, prefix: str = "") -> None:
        self._fd = fd
        self._prefix = prefix.encode()
        self._partial = b""

    def __call__(self, data: bytes) -> None:
        if not self._prefix:
            self._write(data)
            return
        *lines, self._partial = (self._partial + data).split(b"\n")
        self._write(b"".join(self._prefix + line + b"\n" for line in lines))
        if len(self._partial) >= _MAX_LINE:
            self.finish()

    def finish(self) -> None:
        """Write out an unfinished line."""
        if self._partial:
            self(b"\n")

    def _write(self, data: bytes) -> None:
        with _writing, disk.writing(disk.of_descriptor(self._fd)):
            while data:
                select.select([], [self._fd], [])
                data = data[os.write(self._fd, data):]


def _end_key(last: bytes) -> bytes:
    """A terminal has no end but this key, which also ends a line."""
    return _EOF_KEY * (1 + (last not in (b"", b"\n")))


def forward_input(job: Job, on_terminal: bool, last: bytes = b"") -> None:
    """`last` is the last byte that the job has been sent."""
    def more() -> bytes:
        # Input that comes after the job's end is somebody else's.
        while job.running:
            if select.select([0], [], [], 0.1)[0] and job.running:
                return os.read(0, CHUNK)
        return b""

    def pump() -> None:
        nonlocal last
        with contextlib.suppress(OSError):
            # Virtual time waits for a writer, but a silent pipe may have none.
            data = b"" if last else more()
            with job.clock.watched():
                if last:
                    data = more()
                while data:
                    job.write(data, timeout=None)
                    last, data = data[-1:], more()
            if on_terminal and job.running:
                job.write(_end_key(last), timeout=None)
        job.close_input()

    threading.Thread(target=pump, daemon=True).start()


def _forward_repeatably(job: Job, on_terminal: bool) -> None:
    """Time stands while this reads, so the host's pace does not matter.

    Input that does not come soon may never come, and is sent when it does.
    """
    ended = late = False
    last, owes_key = b"", on_terminal

    def read() -> bytes:
        nonlocal ended, late, last, owes_key
        data = b""
        try:
            while len(data) < CHUNK and not (ended or late):
                late = not select.select([0], [], [], _PATIENCE_SECONDS)[0]
                data += (more := b"" if late else
                         os.read(0, CHUNK - len(data)))
                ended = not (more or late)
        except OSError:
            ended = True
        if data:
            last = data[-1:]
        elif late:
            forward_input(job, on_terminal, last)
        elif owes_key:
            data, owes_key = _end_key(last), False
        else:
            job.close_input()
        return data

    job.write_from(read)


def terminal_size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(0) if os.isatty(0) else (0, 0)
    return rows or 24, columns or 80


def terminal_env() -> dict[str, str]:
    return {"TERM": os.environ.get("TERM", "dumb")}


@contextlib.contextmanager
def input_to(job: Job, on_terminal: bool) -> Iterator[None]:
    """Give a job the input. A terminal is only for one that has a terminal."""
    with contextlib.ExitStack() as afterwards:
        if not os.isatty(0):
            if job.clock.is_virtual:
                _forward_repeatably(job, on_terminal)
            else:
                forward_input(job, on_terminal)
        elif on_terminal:
            afterwards.enter_context(job.clock.watched())
            signal.signal(signal.SIGWINCH,
                          lambda *_: job.resize(*terminal_size()))
            afterwards.callback(termios.tcsetattr, 0, termios.TCSADRAIN,
                                termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
            forward_input(job, on_terminal)
        else:
            job.close_input()
        yield
