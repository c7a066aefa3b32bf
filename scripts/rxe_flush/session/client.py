# SPDX-License-Identifier: GPL-2.0-or-later
"""Asking the launcher that holds some guests to do something."""

import contextlib
import json
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from .. import streams
from ..errors import Error, UsageError
from ..progress import say
from ..vm.agent import Job, Message, messages, pack
from . import address


class Client:
    """Makes one request."""

    def __init__(self, name: str | None) -> None:
        self._name = name or address.DEFAULT
        if not (connection := address.connect(self._name)):
            others = ", ".join(address.names())
            raise UsageError(f"no guests named {self._name} are up; " + (
                f"--name can be {others}" if others
                else "start some with: rxe-flush up"))
        self._connection = connection
        self._stream = connection.makefile("rb")
        self._sending = threading.RLock()  # signal handlers send too

    def ask(self, verb: str, **arguments: object) -> Any:
        self._write(json.dumps([verb, arguments]).encode() + b"\n")
        return self._reply()

    def wait_for_end(self) -> None:
        self._stream.read()

    def execute(self, node: int, command: Sequence[str],
                env: Mapping[str, str], on_terminal: bool) -> int:
        """Run a command on the launcher's own streams."""
        self.ask("exec", node=node, command=command, cwd=os.getcwd(),
                 env={**(streams.terminal_env() if on_terminal else {}),
                      **env},
                 terminal=streams.terminal_size() if on_terminal else (0, 0))
        job = Job(f"node{node}",
                  lambda kind, data: self._write(pack(kind, 0, data)),
                  streams.Output(1), streams.Output(2))
        with streams.input_to(job, on_terminal):
            for kind, _, payload in messages(self._stream):
                job.deliver(kind, payload)
                if kind == Message.EXIT:
                    break
        return conclude(self._reply())

    def _write(self, data: bytes) -> None:
        # Reading is what reports a lost connection.
        with self._sending, contextlib.suppress(OSError):
            self._connection.sendall(data)

    def _reply(self) -> Any:
        try:
            reply = json.loads(self._stream.readline())
        except (OSError, ValueError):
            raise Error(f"the guests named {self._name} have gone") from None
        if "error" in reply:
            error = Error(reply["error"])
            error.status = reply["status"]
            raise error
        return reply["return"]


def conclude(reply: Mapping[str, Any]) -> int:
    """Show what `exec` or `down` has to say, and return its status."""
    for message in reply["messages"]:
        say(message)
    return int(reply["status"])
