# SPDX-License-Identifier: GPL-2.0-or-later
"""A user's command in a trial, and what it prints.

Its standard output is a virtio console. That is a terminal, so no line stays
in a buffer, and it is synchronous, so a line that was printed is on the host
however soon afterwards the power fails.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from .. import hints
from ..errors import Error, Stopped
from ..progress import indent, tail
from ..vm.agent import MAX_CAPTURE
from ..vm.node import Node

QEMU_ARGS = ("-chardev", "null,id=output",
             "-device", "virtio-serial-pci,id=hvc,max_ports=1,ioeventfd=off",
             "-device", "virtconsole,bus=hvc.0,chardev=output")

# The console's driver takes each buffer back before its interrupt comes. After
# enough of those, Linux would report that nobody cared.
KERNEL_ARGS = ("noirqdebug",)

MOUNT_PMEM = "mount -o dax /dev/pmem0 /pmem"

_SHOWN_LINES = 10
_ENTER = 'exec sh -c "$2" < /dev/null > /dev/hvc0 2> "/trial/$1.err"'


class Command:
    def __init__(self, node: Node, name: str, text: str, trial: Path,
                 mounts_pmem: bool, env: Mapping[str, str]) -> None:
        self.node = node
        self.name = name
        self._text = text
        self._trial = trial
        # Not in the trial's folder, where a guest could put a link.
        self._output = trial.with_name(f"{name}.out")
        node.qmp("chardev-change", id="output", backend={
            "type": "file", "data": {"out": str(self._output)}})
        script = f"{MOUNT_PMEM} && {_ENTER}" if mounts_pmem else _ENTER
        self.job = node.start(
            ["sh", "-c", script, "sh", name, text],
            env={"TERM": "dumb", **dict(node.machine.config.env), **env})

    @property
    def status(self) -> int | None:
        """A node that the workload has killed has not failed."""
        try:
            return None if self.job.running else self.job.status.result()
        except Stopped:
            return 0

    def printed(self) -> int:
        """Return how many bytes so far, unless there are too many."""
        if (size := self._output.stat().st_size) > MAX_CAPTURE:
            raise Error(f"{self.name} printed over {MAX_CAPTURE >> 20} MiB")
        return size

    def publish(self) -> None:
        """Put the output in /trial, but for a line that was cut short."""
        text = self._stdout()
        if self.job.running:
            text = text[:text.rfind(b"\n") + 1]
        path = self._trial / self._output.name
        # Never through a link that a guest has left there.
        path.unlink(missing_ok=True)
        with path.open("xb") as file:
            file.write(text)
            file.flush()
            os.utime(file.fileno(), ns=(self.node.clock.wall_clock_ns(),) * 2)

    def describe(self) -> str:
        lines = self._stdout().decode(errors="replace").splitlines()
        lines = lines[-_SHOWN_LINES:] + self.job.output.splitlines()
        errors = self._trial / f"{self.name}.err"
        if errors.is_file() and not errors.is_symlink():
            lines += tail(errors, _SHOWN_LINES)
        if not lines:
            return self._hint()
        return (f"\n  the output of {self.name} ended with:\n"
                + indent(line[:500] for line in lines) + self._hint())

    def _stdout(self) -> bytes:
        with self._output.open("rb") as file:
            return file.read(self.printed()).replace(b"\r\n", b"\n")

    def _hint(self) -> str:
        status = self.job.status
        if self.job.running or status.exception() or not status.result():
            return ""
        config = self.node.machine.config
        hint: str | None = self.job.explain(status.result())
        if not (hint or config.root):
            hint = hints.explain(["sh", "-c", self._text], status.result(),
                                 config.share)
        return f"\n  {hint}" if hint else ""
