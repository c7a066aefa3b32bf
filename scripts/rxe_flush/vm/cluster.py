# SPDX-License-Identifier: GPL-2.0-or-later
"""A set of guests on one network.

    with Cluster(Config(nics=(RXE_FLUSH, SOFT_ROCE))) as (server, client):
        job = server.start("rping -s -C 1")
        ...
"""

import contextlib
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from functools import partial
from pathlib import Path
from typing import Any

from .. import cache, control
from ..build import artifacts, sysroot
from ..errors import GuestError, Timeout, UsageError
from ..progress import say
from ..sanitize.findings import Findings
from . import accel, pmem, properties, provider, standing, warm
from .agent import Order
from .clock import HOST
from .cmdline import Machine
from .config import Config, Place
from .inside import Worker
from .network import Network
from .nic import Nic
from .node import Node
from .partitions import Partitions
from .pmem import PmemFile
from .seeded import Runs
from .timeline import Timeline

_BOOT_SECONDS = 90
_BOOT_SECONDS_PER_NODE = 30
_KILL_SECONDS = 60
_WATCH_SECONDS = 0.25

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
        self.clock = HOST
        self.runs: Runs | None = None  # if it is seeded, once it has started
        # Held by whoever disturbs them
        self.changing: contextlib.AbstractContextManager[object] = (
            threading.RLock())
        self.timeline: Timeline | None = None  # while it records
        self.crash_target: int | None = None
        self.artifacts = artifacts.build(config)
        properties.check(self.artifacts.emulator, config)
        self.accel = accel.choose("tcg" if config.seeded else config.accel,
                                  self.artifacts)
        self._timeout = timeout
        self._has_booted = False
        self._resources = contextlib.ExitStack()

    def __enter__(self) -> "Cluster":
        self.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self.runs and isinstance(error, KeyboardInterrupt):
            self.runs.abandon()
        self.close()

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __getitem__(self, index: int) -> Node:
        return self.nodes[index]

    def start(self) -> None:
        self._start(self.config.seed or 0, self.config.disturb)

    def _start(self, seed: int, disturb: Sequence[str]) -> None:
        try:
            self._assemble()
            self._saved = [warm.saved_boot(node.machine) for node in self]
            self._started = self.clock.now()
            self.boot(*self.nodes)
            self._has_booted = True
            if self.runs:
                self.runs.mark_origin(self.folder)
                self._resources.callback(self.runs.conclude)
                self._begin(self.runs, seed, disturb)
        except BaseException:
            self.close()
            raise

    def restart(self, seed: int, disturb: Sequence[str] = ()) -> None:
        """Forget all that has happened, and begin another seeded run."""
        assert self.runs and self.config.restarts
        if self.runs.can_go_back:
            self._begin(self.runs, seed, disturb)
        else:
            self.close()
            self.nodes.clear()
            self.partitions.heal()
            self._start(seed, disturb)

    def _begin(self, runs: Runs, seed: int, disturb: Sequence[str]) -> None:
        with self.changing:
            runs.go_back(seed, disturb)
            self.restore()
            self.findings.forget()
            if self.timeline:
                self.timeline.restart()
            runs.begin()
            self._started = self.clock.now()

    def close(self) -> None:
        self._resources.close()

    def time(self) -> float:
        """Return the seconds since the start, as the guests count them."""
        return self.clock.now() - self._started

    def sleep(self, seconds: float) -> None:
        """Let the guests run for so long."""
        self.clock.sleep(seconds)

    @property
    def digest(self) -> str:
        """A hash of all that a seeded run has done so far."""
        if not self.runs:
            raise UsageError("only a seeded run has a digest")
        return self.runs.clock.journal.digest

    def boot(self, *nodes: Node, extra_args: Sequence[str] = ()) -> None:
        """Boot nodes, again if need be, until their live peers answer."""
        usual = _BOOT_SECONDS + _BOOT_SECONDS_PER_NODE * len(nodes)
        deadline = self.clock.now() + max(usual, self._timeout or 0)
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
        deadline = self.clock.now() + _BOOT_SECONDS + _BOOT_SECONDS_PER_NODE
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
            if self._can_fill_the_host() and not self.runs:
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
        ended = self.clock.wait(lambda: not any(job.running for job in jobs),
                                _KILL_SECONDS)
        self.check()
        if not ended:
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
        def is_over() -> bool:
            statuses = [it.result() for it in pending if it.done()]
            return (len(statuses) == len(pending)
                    or until_failure and any(statuses))

        while not self.clock.wait(is_over, _WATCH_SECONDS):
            meanwhile()
            now = self.clock.now()
            if (self._timeout and now > self._started + self._timeout
                    and not (boot_deadline and (self._has_booted
                                                or self.runs))):
                if self.runs:
                    self.runs.clock.journal.is_over = True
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
        self.folder = cache.new_run_folder()
        defer(cache.release, self.folder)
        files = self._open_pmem()
        if config.seeded:
            self.runs = Runs(config, self.nodes)
            self.clock, self.changing = (self.runs.clock,
                                         self.runs.clock.standing)
            defer(self.runs.clock.close)
        network = Network(config)
        defer(network.close)
        self.worker = Worker(partial(control.answer, self), self.changing)
        defer(self.worker.close)
        timeline = Timeline(config, self.nodes) if config.records else None
        for index, file in enumerate(files):
            node = Node(
                Machine(index, config, self.artifacts, self.accel, file,
                        record=timeline.record(index) if timeline else None),
                network.cables[index] if network.cables else None, self.folder,
                self.clock)
            node.take_order, node.revive = self._take_order, self._revive
            node.launched = self.partitions.tell_new
            self.nodes.append(node)
            defer(node.kill, signal.SIGTERM)
            defer(node.put_files_away)
        if timeline:
            self.timeline = timeline
            defer(setattr, self, "timeline", None)
            defer(timeline.close)
        defer(self.worker.refuse_the_rest)
        if self.runs:
            self.runs.note_inputs(self.artifacts)

    def _take_order(self, order: Order) -> None:
        if self.runs:
            self.runs.clock.after_step(partial(self.worker.obey, order))
        else:
            self.worker.take(order)

    def _can_fill_the_host(self) -> bool:
        """Whether guests that poll would leave no core to carry frames."""
        return (self.config.nodes * self.config.cpus
                >= len(os.sched_getaffinity(0)))

    def _open_pmem(self) -> Sequence[PmemFile | None]:
        config, keep = self.config, self._resources.enter_context
        if not (folder := config.pmem):
            return [None] * config.nodes
        if config.restarts:
            folder = Path(keep(tempfile.TemporaryDirectory(dir=self.folder)))
            pmem.copy_all(config, folder)
        files = [keep(contextlib.closing(PmemFile(
            pmem.path_of(folder, index), config.pmem_size, config.pmem_mode)))
                 for index in range(config.nodes)]
        for file in files if config.restarts else ():
            pmem.copy_sparsely(file.path, file.saved)
        return files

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
