# SPDX-License-Identifier: GPL-2.0-or-later
"""Single runs of the programs that the benchmark times."""

import contextlib
import dataclasses
import enum
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rxe_flush.errors import Error
from rxe_flush.paths import GUEST_FILES
from rxe_flush.vm.agent import Job
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import Config
from rxe_flush.vm.node import Node

TMPFS = Path("/dev/shm")

_TIMEOUT = 600
_COMMIT_SECONDS = 2


class Style(enum.Enum):
    """How a program waits. Soft-RoCE needs the CPU that polling takes."""

    POLLING = "polling"
    NICE = "polling at nice 19"
    EVENTS = "sleeping on events"

    @property
    def prefix(self) -> str:
        return "nice -n 19 " if self is Style.NICE else ""


@dataclass(frozen=True)
class Perftest:
    tool: str
    size: int
    iterations: int | None  # None: the options give a duration
    options: str = ""
    provider: str | None = None  # by default the guests'

    def _command(self, style: Style) -> str:
        return (f"{f'RXF_PROVIDER={self.provider} ' if self.provider else ''}"
                f"{style.prefix}{self.tool} -F -x $RXF_GID -s {self.size} "
                f"{f'-n {self.iterations} ' if self.iterations else ''}"
                f"{self.options}"
                f"{' --noPeak' if self.tool.endswith('_bw') else ''}"
                f"{' --events' if style is Style.EVENTS else ''}")

    def serve(self, server: Node, style: Style = Style.POLLING,
              port: int | None = None) -> Job:
        return server.serve(self._command(style), port)

    def connect(self, server: Node, client: Node,
                style: Style = Style.POLLING) -> Job:
        return client.start(f"{self._command(style)} {server.name}")

    def start(self, server: Node, client: Node,
              style: Style = Style.POLLING) -> tuple[Job, Job]:
        return self.serve(server, style), self.connect(server, client, style)

    def finish(self, jobs: tuple[Job, Job]) -> list[float]:
        """Return the columns of the result line."""
        output = jobs[1].wait(_TIMEOUT).stdout
        jobs[0].wait(_TIMEOUT)
        if not (line := re.search(rf"^ {self.size} .*", output, re.M)):
            raise Error(f"{self.tool} printed no result:\n{output}")
        columns = [float(word) for word in line[0].split()]
        # It prints zeroes if it fails to calibrate its clock.
        if not any(columns[2:]):
            raise Error(f"{self.tool} measured nothing:\n{output}")
        return columns

    def run(self, server: Node, client: Node,
            style: Style = Style.POLLING) -> list[float]:
        return self.finish(self.start(server, client, style))


# Columns of perftest's results.
MIB_PER_SECOND, MILLION_PER_SECOND = 3, 4
TYPICAL, PERCENTILE_99 = 4, 7


@contextlib.contextmanager
def pair(base: Config, nic: str, pmem_parent: Path) -> Iterator[Cluster]:
    """Boot two guests that have the benchmark's programs."""
    folder = GUEST_FILES / "bench"
    with (tempfile.TemporaryDirectory(dir=pmem_parent) as pmem,
          Cluster(dataclasses.replace(base, nics=(nic, nic),
                                      pmem=Path(pmem))) as cluster):
        for name in ("commit", "hold", "place", "pollers", "rate"):
            cluster.install(name, [folder / "bench.h", folder / f"{name}.c"])
        yield cluster
        cluster.check()


def rate(server: Node, client: Node, what: str, style: Style = Style.POLLING,
         memory: str = "", programs: int = 1) -> float:
    """Return how often a second copies of `rate` do something, in all."""
    serving = server.serve("exec rate")
    jobs = [client.start(f"{style.prefix}rate {what} {server.name} {memory}")
            for _ in range(programs)]
    total = sum(float(job.wait().stdout) for job in jobs)
    serving.signal()
    serving.wait(check=False)
    return total


def commit(target: Node, writer: Node, qps: int,
           style: Style = Style.POLLING) -> float:
    """Return durable commits a second."""
    server = target.serve(f"commit {qps}", keep_input_open=True)
    result = writer.run(
        f"{style.prefix}commit {qps} {target.name} {_COMMIT_SECONDS}"
        f"{' sleep' if style is Style.EVENTS else ''}")
    server.close_input()
    server.wait()
    return float(result.stdout)


@contextlib.contextmanager
def lending(node: Node, memory: str, mib: int) -> Iterator[None]:
    """Let `place` use that much "pmem" or "ram"."""
    server = node.start(["place", memory, str(mib)])
    server.wait_for_output("ready", _TIMEOUT)
    yield
    server.signal()
    server.wait(check=False)


def start_placing(writer: Node, target: Node, verb: str, count: int) -> Job:
    return writer.start(["place", verb, str(count), target.name])


def place(writer: Node, target: Node, verb: str, count: int) -> float:
    """Return MiB/s of "write", or microseconds a "read", on a new QP."""
    job = start_placing(writer, target, verb, count)
    return float(job.wait(_TIMEOUT).stdout)


@contextlib.contextmanager
def holding(node: Node, what: str) -> Iterator[str]:
    """Keep `qps N` or `mib N`, and give what the program printed."""
    job = node.start(f"hold {what}", keep_input_open=True)
    job.wait_for_output("ready", _TIMEOUT)
    yield job.output
    job.close_input()
    job.wait(_TIMEOUT)
