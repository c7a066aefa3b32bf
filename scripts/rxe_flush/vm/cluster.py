# SPDX-License-Identifier: GPL-2.0-or-later
"""A set of guests on one network.

    with Cluster(Config(nics=(RXE_FLUSH, SOFT_ROCE))) as (server, client):
        job = server.start("rping -s -C 1")
        ...
"""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from functools import partial
from pathlib import Path
from typing import Any

from .. import cache, control
from ..build import artifacts, sysroot
from ..errors import GuestError, Timeout
from ..progress import say
from ..sanitize.findings import Findings
from . import accel, properties, provider, standing, warm
from .cmdline import Machine
from .config import Config, Place
from .inside import Worker
from .network import Network
from .nic import Nic
from .node import Node
from .partitions import Partitions
from .pmem import PmemFile, path_of
from .timeline import Timeline

_BOOT_SECONDS = 90
_BOOT_SECONDS_PER_NODE = 30
_KILL_SECONDS = 60

Member = Node | Nic | str | int


class Cluster:
    """Builds what is needed when it is made, and boots when it is started.

    `timeout` limits, from `start`, all the waiting that the cluster does.
    """

    def __init__(self, config: Config, timeout: float | None = None) -> None:
        config.validate()
        if warning := provider.warning(config):
            say(warning)
        self.config = config
        self.nodes: list[Node] = []
        self.findings = Findings(config, self.nodes)
        self.partitions = Partitions(config, self.nodes)
        self.changing = threading.RLock()  # held by whoever disturbs them
        self.timeline: Timeline | None = None  # while it records
        self.crash_target: int | None = None
        self.artifacts = artifacts.build(config)
        properties.check(self.artifacts.emulator, config)
        self.accel = accel.choose(config.accel, self.artifacts)
        self._timeout = timeout
        self._has_booted = False
        self._resources = contextlib.ExitStack()

    def __enter__(self) -> "Cluster":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __getitem__(self, index: int) -> Node:
        return self.nodes[index]

    def start(self) -> None:
        try:
            self._assemble()
            self._saved = [warm.saved_boot(node.machine) for node in self]
            self._started = time.monotonic()
            self.boot(*self.nodes)
            self._has_booted = True
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._resources.close()

    def boot(self, *nodes: Node, extra_args: Sequence[str] = ()) -> None:
        """Boot nodes, again if need be, until their live peers answer."""
        usual = _BOOT_SECONDS + _BOOT_SECONDS_PER_NODE * len(nodes)
        deadline = time.monotonic() + max(usual, self._timeout or 0)
        self._bring_up(nodes, extra_args, deadline)
        self._greet_peers(nodes, deadline)
        self._let_run(nodes)
        self.check()

    def partition(self, *sets: Member | Iterable[Member],
                  one_way: bool = False) -> None:
        """Lose all frames between the sets, until `heal`."""
        with self.changing:
            self.partitions.add([_places(it) for it in sets], one_way)

    def heal(self) -> None:
        with self.changing:
            self.partitions.heal()

    def restore(self) -> None:
        """End every partition, pause and fault of the nodes that are up."""
        with self.changing:
            self.heal()
            for node in self:
                if node.alive:
                    node.resume()
                    node.clear_faults()

    def _revive(self, node: Node) -> None:
        """Its peers may be out of reach, so it does not wait for them."""
        deadline = time.monotonic() + _BOOT_SECONDS + _BOOT_SECONDS_PER_NODE
        self._bring_up([node], (), deadline)
        self._let_run([node])

    def _bring_up(self, nodes: Sequence[Node], extra_args: Sequence[str],
                  deadline: float) -> None:
        saved = {node: folder for node in nodes
                 if not extra_args and (folder := self._saved[node.index])}
        for node in nodes:
            if node not in saved:
                node.launch(extra_args)
        warm.start(saved)
        self.wait([node.agent.ready for node in nodes], deadline)
        jobs = [node.start_set_up() for node in nodes]
        self.wait([job.status for job in jobs], deadline)
        for node, job in zip(nodes, jobs):
            node.adopt(job.wait(check=False))

    def _let_run(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            node.stage = "running"
            if self._can_fill_the_host():
                node.put_devices_first()

    def install(self, name: str, sources: Sequence[Path]) -> None:
        """Compile a verbs program, and put it on every node's PATH."""
        program = sysroot.program(self.artifacts.image, name, sources,
                                  ["-libverbs", "-lrdmacm"])
        for node in self.nodes:
            node.put(program, f"/usr/local/bin/{name}")

    def end_jobs(self) -> None:
        """Kill whatever is still running, and then `check`."""
        for node in self.nodes:
            if node.paused:
                node.resume()
        jobs = [job for node in self.nodes if node.alive
                for job in node.agent.jobs]
        for job in jobs:
            job.signal(signal.SIGKILL)
        _, stuck = futures.wait([job.status for job in jobs], _KILL_SECONDS)
        self.check()
        if stuck:
            raise GuestError(f"a job survived SIGKILL\n{self.describe()}")

    def check(self) -> None:
        """Raise if a kernel has complained, or a QEMU has died by itself."""
        for node in self.nodes:
            node.check()

    def wait(self, pending: Sequence["futures.Future[Any]"],
             boot_deadline: float | None = None,
             until_failure: bool = False,
             meanwhile: Callable[[], None] = lambda: None) -> None:
        """Wait for jobs' statuses, watching the guests and the clock."""
        while True:
            done, waiting = futures.wait(pending, 0.25,
                                         futures.FIRST_EXCEPTION)
            statuses = [future.result() for future in done]
            if not waiting or (until_failure and any(statuses)):
                return
            meanwhile()
            now = time.monotonic()
            if (self._timeout and now > self._started + self._timeout
                    and not (boot_deadline and self._has_booted)):
                raise Timeout(f"timed out after {self._timeout:g} s\n"
                              + self.describe())
            if boot_deadline and now > boot_deadline:
                raise GuestError(f"a guest did not boot\n{self.describe()}")

    def last_events(self) -> str:
        """Return those of the QPs that may explain a failure, if recorded."""
        return self.timeline.tail() if self.timeline else ""

    def describe(self) -> str:
        return "\n".join(map(standing.describe, self.nodes))

    def _assemble(self) -> None:
        config, defer = self.config, self._resources.callback
        files = [self._open_pmem(index) for index in range(config.nodes)]
        self.folder = cache.new_run_folder()
        defer(cache.release, self.folder)
        network = Network(config)
        defer(network.close)
        self.worker = Worker(partial(control.answer, self), self.changing)
        defer(self.worker.close)
        timeline = Timeline(config, self.nodes) if config.records else None
        for index, pmem in enumerate(files):
            node = Node(
                Machine(index, config, self.artifacts, self.accel, pmem,
                        record=timeline.record(index) if timeline else None),
                network.cables[index] if network.cables else None, self.folder)
            node.take_order, node.revive = self.worker.take, self._revive
            node.launched = self.partitions.tell_new
            self.nodes.append(node)
            defer(node.kill, signal.SIGTERM)
            defer(node.put_files_away)
        if timeline:
            self.timeline = timeline
            defer(setattr, self, "timeline", None)
            defer(timeline.close)
        defer(self.worker.refuse_the_rest)

    def _can_fill_the_host(self) -> bool:
        """Whether guests that poll would leave no core to carry frames."""
        return (self.config.nodes * self.config.cpus
                >= len(os.sched_getaffinity(0)))

    def _open_pmem(self, index: int) -> PmemFile | None:
        if not self.config.pmem:
            return None
        return self._resources.enter_context(contextlib.closing(PmemFile(
            path_of(self.config.pmem, index), self.config.pmem_size,
            self.config.pmem_mode)))

    def _greet_peers(self, nodes: Sequence[Node], deadline: float) -> None:
        jobs = []
        for node in nodes:
            node.stage = "waiting for its peers"
            # One answered ping shows that both directions work.
            peers = [peer.address for peer in self.nodes if peer.alive
                     and (peer not in nodes or peer.index < node.index)]
            if peers:
                jobs.append(node.start([
                    "sh", "-c", 'for peer; do until ping -nqc1 -W1 "$peer"; '
                    'do sleep 0.1; done; done', "sh", *peers], system=True))
        self.wait([job.status for job in jobs], deadline)


def _places(members: Member | Iterable[Member]) -> list[Place]:
    if isinstance(members, Node):
        return [Place(members.index)]
    if isinstance(members, Nic):
        return [Place(members.node.index, members.rail)]
    if isinstance(members, (str, int)):
        return [Place.parse(word)
                for word in str(members).replace(",", " ").split()]
    return [place for member in members for place in _places(member)]
