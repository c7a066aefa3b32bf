# SPDX-License-Identifier: GPL-2.0-or-later
"""Joining a job's streams to the launcher's own."""

import contextlib
import os
import select
import threading

from .vm.agent import CHUNK, Job

_MAX_LINE = 1 << 20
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
        with _writing:
            while data:
                select.select([], [self._fd], [])
                data = data[os.write(self._fd, data):]


def forward_input(job: Job) -> None:
    def pump() -> None:
        with contextlib.suppress(OSError):
            while job.running and (data := os.read(0, CHUNK)):
                job.write(data, timeout=None)
        job.close_input()

    threading.Thread(target=pump, daemon=True).start()
