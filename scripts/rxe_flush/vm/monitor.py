# SPDX-License-Identifier: GPL-2.0-or-later
"""A node's QMP connection, through QEMU's own qemu.qmp package."""

import contextlib
import select
import socket
import sys
import threading
import time
from typing import TYPE_CHECKING, Any

from ..build.upstream import Upstream
from ..errors import Error, Timeout

if TYPE_CHECKING:
    from qemu.qmp.legacy import QEMUMonitorProtocol

_TIMEOUT = 60.0
_POLL_SECONDS = 0.05
_READ_SECONDS = 0.001
# The package's clients may share one event loop, which one thread can run.
_running = threading.RLock()


class QmpError(Error):
    """QEMU refused a command, or has gone."""


class Monitor:
    """Connects on first use, as importing the package slows a plain run."""

    def __init__(self, connection: socket.socket, upstream: Upstream) -> None:
        self._connection = connection
        self._client: "QEMUMonitorProtocol | None" = None
        if (path := str(upstream.qemu_source / "python")) not in sys.path:
            sys.path.append(path)

    def execute(self, command: str, arguments: dict[str, object]) -> Any:
        from qemu.qmp import QMPError
        try:
            with _running:
                reply = self._connect().cmd_raw(command, arguments)
        except TimeoutError:
            raise Timeout(f"QEMU did not answer {command}") from None
        except (QMPError, EOFError, OSError) as error:
            raise QmpError(f"{command}: QEMU has gone: {error}") from error
        if "error" in reply:
            raise QmpError(f"{command}: {reply['error']['desc']}")
        return reply["return"]

    def wait_for_event(self, name: str, timeout: float = _TIMEOUT) -> Any:
        """Return the next such event's data, discarding other events."""
        deadline, readable = time.monotonic() + timeout, select.poll()
        readable.register(self._connection, select.POLLIN)
        while True:
            while event := self._next_event():
                if event["event"] == name:
                    return event.get("data")
            if (left := deadline - time.monotonic()) <= 0:
                raise Timeout(f"QEMU sent no {name} event")
            # Another thread's command may read the event meanwhile.
            readable.poll(min(left, _POLL_SECONDS) * 1000)

    def _next_event(self) -> Any:
        with _running, contextlib.suppress(TimeoutError):
            return self._connect().pull_event(_READ_SECONDS)

    def forget_events(self) -> None:
        with _running:
            self._connect().clear_events()

    def close(self) -> None:
        if self._client:
            from qemu.qmp import QMPError
            try:
                with _running:
                    self._client.close()
            except (QMPError, EOFError, OSError):
                pass  # It reports that QEMU has gone, which is expected.
        self._connection.close()

    def _connect(self) -> "QEMUMonitorProtocol":
        from qemu.qmp.legacy import QEMUMonitorProtocol
        if not self._client:
            self._client = QEMUMonitorProtocol(self._connection)
            self._client.settimeout(_TIMEOUT)
            self._client.connect()
        return self._client
