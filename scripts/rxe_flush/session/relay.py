# SPDX-License-Identifier: GPL-2.0-or-later
"""Carrying one job's streams to a client, and back."""

import contextlib
import queue
import select
import signal
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from ..vm.agent import Job, Message, Sink, messages, pack


class Relay:
    """A client that does not read holds up its own job, and no other."""

    def __init__(self, connection: socket.socket, stream: IO[bytes]) -> None:
        self._connection = connection
        self._stream = stream
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def sink(self, kind: Message) -> Sink:
        return lambda data: self._queue.put(pack(kind, 0, data))

    def carry(self, job: Job) -> None:
        """Return when the job has ended. It ends if the client goes."""
        job.status.add_done_callback(lambda _: self._queue.put(None))
        threading.Thread(target=self._obey, args=[job], daemon=True).start()
        held = False
        for message in iter(self._queue.get, None):
            if not (held or select.select([], [self._connection], [], 0)[1]):
                job.hold_output(held := True)
            self._connection.sendall(message)
            if held and self._queue.empty():
                job.hold_output(held := False)
        self._connection.sendall(pack(Message.EXIT, 0, b""))

    def _obey(self, job: Job) -> None:
        with ThreadPoolExecutor(1) as feeder:
            for kind, _, payload in messages(self._stream):
                if kind == Message.INPUT:
                    feeder.submit(self._feed, job, payload)
                elif kind == Message.RESIZE:
                    with contextlib.suppress(struct.error):
                        job.resize(*struct.unpack_from("<HH", payload))
            if job.running:
                job.signal(signal.SIGKILL)

    def _feed(self, job: Job, data: bytes) -> None:
        if data:
            job.write(data, timeout=None)
            self._queue.put(pack(Message.CONSUMED, 0, b""))
        else:
            job.close_input()
