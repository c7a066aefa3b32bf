# SPDX-License-Identifier: GPL-2.0-or-later
"""Answering the commands that join a launcher's guests."""

import contextlib
import json
import os
import signal
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from .. import control
from ..errors import Error
from ..sanitize import findings
from ..vm import status
from ..vm.agent import Message
from ..vm.cluster import Cluster
from ..vm.config import check_range
from ..vm.node import Node
from . import address
from .relay import Relay


class Server:
    """Claims a name when it is made, and keeps it until the process ends."""

    def __init__(self, name: str | None, cluster: Cluster) -> None:
        self.name = name or address.DEFAULT
        self.cluster = cluster
        # A kernel's complaint is reported once, so only when `run` will not.
        self.checks_kernels = False
        self._listener = address.listen(self.name)

    def start(self) -> None:
        threading.Thread(target=self._accept, daemon=True).start()

    def how_to_join(self) -> str:
        name = "" if self.name == address.DEFAULT else f" --name {self.name}"
        return (f"`rxe-flush shell{name}` joins them, and "
                f"`rxe-flush down{name}` ends them")

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            threading.Thread(target=self._answer, args=[connection],
                             daemon=True).start()

    def _answer(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, ValueError):
            stream = connection.makefile("rb")
            try:
                _Request(self, connection, stream).answer()
            finally:
                connection.shutdown(socket.SHUT_RDWR)


class _Request:
    def __init__(self, server: Server, connection: socket.socket,
                 stream: IO[bytes]) -> None:
        self._server = server
        self._cluster = server.cluster
        self._connection = connection
        self._stream = stream

    def answer(self) -> None:
        verbs: dict[str, Callable[..., object]] = {
            "exec": self._exec, "control": self._control,
            "status": self._status, "down": self._down}
        verb, arguments = json.loads(self._stream.readline())
        try:
            self._reply({"return": verbs[verb](**arguments)})
        except Error as error:
            self._reply({"error": str(error), "status": error.status})
        finally:
            if verb == "down":
                os.kill(os.getpid(), signal.SIGTERM)
                threading.Event().wait()  # the client waits for our end

    def _reply(self, reply: dict[str, object]) -> None:
        self._connection.sendall(json.dumps(reply).encode() + b"\n")

    def _node(self, index: int) -> Node:
        check_range("the node", index, 0, self._cluster.config.nodes - 1)
        return self._cluster[index]

    def _down(self) -> dict[str, object]:
        if self._server.checks_kernels:
            self._cluster.check()
        if not self._cluster.config.sanitized:
            return {"status": 0, "messages": []}
        found = self._cluster.findings
        rest = [str(it) for node in self._cluster for it in found.take(node)]
        everything = found.all()
        return {"status": findings.status(everything),
                "messages": [*rest, findings.summary(everything)]}

    def _exec(self, node: int, command: list[str], cwd: str,
              env: dict[str, str], terminal: list[int]) -> dict[str, object]:
        guest, relay = self._node(node), Relay(self._connection, self._stream)
        guest.check_is_up()
        config = self._cluster.config
        inside = config.workdir and Path(cwd).is_relative_to(config.workdir)
        job = guest.start(
            command, cwd=cwd if inside else None, env=env,
            terminal=(terminal[0], terminal[1]), keep_input_open=True,
            stdout=relay.sink(Message.STDOUT),
            stderr=relay.sink(Message.STDERR))
        self._reply({"return": None})
        with (guest.clock.watched() if terminal[0]
              else contextlib.nullcontext()):
            guest.clock.pass_until(job.status.done)
            relay.carry(job)
        ended = job.status.result()
        if self._server.checks_kernels:
            guest.check()
        found = self._cluster.findings.take(guest)
        messages = [*map(str, found), job.explain(ended)]
        return {"status": ended or findings.status(found),
                "messages": list(filter(None, messages))}

    def _control(self, name: str, given: dict[str, Any]) -> str:
        return self._cluster.worker.submit(
            lambda: control.perform(self._cluster, name, given)).result()

    def _status(self) -> dict[str, object]:
        with self._cluster.changing:
            return {"name": self._server.name, "pid": os.getpid(),
                    "logs": str(self._cluster.folder),
                    **status.report(self._cluster)}
