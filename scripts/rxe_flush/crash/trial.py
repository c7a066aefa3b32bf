# SPDX-License-Identifier: GPL-2.0-or-later
"""One run of a workload, its power failure, and the check."""

import base64
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..errors import Error, Timeout
from ..vm.agent import Job
from ..vm.cluster import Cluster
from ..vm.node import Node
from ..vm.snapshot import Snapshot
from . import evidence, power
from .command import MOUNT_PMEM, Command
from .plan import END, CrashPoint, Survey
from .unwind import Store

_SETTLING_ROUNDS = 10
_POLL_SECONDS = 0.01

# Or a living peer would take new connections for duplicates of the old ones.
_NEW_CONNECTION_IDS = ("modprobe --remove rdma_ucm rdma_cm ib_cm && "
                       "modprobe rdma_ucm")

# Has each process list its files, as guest/witness/audit.c says.
_LOADED = ".loaded"
_LIST_FILES = {"LD_AUDIT": "/usr/lib/rxe-flush/witness.so",
               "RXF_LOADED": f"/{evidence.TRIAL}/{_LOADED}"}
_MAX_LOADED = 16 << 20


class Inconclusive(Error):
    """The workload or the check is at fault with no power failure."""

    status = 3


@dataclass(frozen=True)
class Subject:
    """What is being tested."""

    workload: str
    check: str
    target: int
    wait_for: tuple[int, ...]
    timeout: float
    keep_peers: bool = False
    fail_recovery: bool = False
    idle: tuple[int, ...] = ()  # the nodes that do not run the workload


@dataclass
class Outcome:
    workload: Survey | None = None  # if the power did not fail
    recovery: Survey | None = None  # if it is to fail next time
    losses: list[power.Loss] = field(default_factory=list)
    missed: list[CrashPoint] = field(default_factory=list)  # never reached
    problem: str | None = None  # how the check failed
    printed: str = ""
    # If stores were followed: those before each loss, by their offsets
    stores: list[dict[int, Store]] = field(default_factory=list)
    loaded: str = ""


class Trial:
    def __init__(self, cluster: Cluster, snapshots: list[Snapshot],
                 subject: Subject, scratch: Path,
                 with_files: Sequence[Node]) -> None:
        """`with_files` are the nodes that need /pmem mounted."""
        self._with_files = with_files
        self._cluster = cluster
        self._snapshots = snapshots
        self._subject = subject
        self._scratch = scratch
        self._folder = scratch / evidence.TRIAL
        self._target = cluster[subject.target]
        cluster.crash_target = subject.target
        for snapshot in snapshots:
            snapshot.node.revive = partial(self._revive, snapshot)
        self._commands: list[Command] = []
        self._armed: CrashPoint | None = None
        self._followed: Sequence[int] = ()
        self._outcome = Outcome()

    def run(self, point: CrashPoint | None) -> Outcome:
        self._run_workload(point)
        if point and point.then:
            self._run_check("recovery", point.then)
        if not self._outcome.problem:
            self._run_check("check")
        return self._finish()

    def follow_stores(self, point: CrashPoint,
                      offsets: Sequence[int]) -> Outcome:
        """Run up to the last power failure, and leave the target running."""
        self._followed = offsets
        self._run_workload(point)
        if point.then:
            self._run_check("recovery", point.then)
        loaded = self._folder / _LOADED
        if loaded.is_file() and not loaded.is_symlink():
            with loaded.open(errors="surrogateescape") as file:
                self._outcome.loaded = file.read(_MAX_LOADED)
        self._followed = ()
        with self._cluster.changing:
            self._snapshots[self._target.index].load(keep_pmem=True)
        self._prepare_target(None)
        self._target.qmp("cont")
        return self._outcome

    def recheck(self, kept: Path) -> Outcome:
        """Run only the check, on what an earlier trial left."""
        self._kill()
        evidence.put_back(kept, self._target, self._folder)
        self._run_check("check")
        self._kill()  # QEMU would not know which pages to take back
        return self._finish()

    def _finish(self) -> Outcome:
        if self._outcome.problem or self._outcome.workload:
            self._outcome.printed = self._printed()
        return self._outcome

    def _run_workload(self, point: CrashPoint | None) -> None:
        with self._cluster.changing:
            self._halt()
            _empty(self._folder)
            if self._cluster.runs:
                self._cluster.runs.clock.go_back()
            for snapshot in self._snapshots:
                snapshot.load()
            self._cluster.restore()
            if self._cluster.timeline:
                self._cluster.timeline.restart()
        self._mount_pmem()
        self._prepare_target(point)
        for node in self._cluster:
            node.qmp("cont")
        commands = {node.index: self._start_workload(node)
                    for node in self._cluster
                    if node.index not in self._subject.idle}
        # Then the target gets a moment in which to finish too, or to fail.
        if not self._watch_workload([commands[index].job for index
                                     in self._subject.wait_for]):
            self._watch_workload([_pause(self._target)])
        if point:
            self._cut(point)
            _settle([command for command in commands.values()
                     if command.node is not self._target])
        else:
            self._outcome.workload = power.survey(self._target)
        self._cluster.check()
        if not self._subject.keep_peers:
            self._halt()
        for command in commands.values():
            command.publish()

    def _revive(self, snapshot: Snapshot, node: Node) -> None:
        """Boot a peer that the workload has killed."""
        snapshot.load(keep_pmem=True)
        node.qmp("cont")
        node.agent.refresh()
        node.run(_NEW_CONNECTION_IDS, system=True)
        if node in self._with_files:
            node.run(MOUNT_PMEM)

    def _halt(self) -> None:
        with self._cluster.changing:
            for snapshot in self._snapshots:
                snapshot.halt()

    def _start_workload(self, node: Node) -> Command:
        return self._start(node, node.name, self._subject.workload,
                           mounted=node is self._target)

    def _watch_workload(self, awaited: list[Job]) -> bool:
        """Return whether the power failed before these jobs ended."""
        try:
            cut, failed = self._watch(awaited, self._commands)
        except TimeoutError:
            standing = self._cluster.describe()
            raise Timeout(
                f"the workload ran over {self._subject.timeout:g} s; see "
                f"--timeout and --wait-for{self._give_up()}\n"
                + standing) from None
        if failed:
            raise Inconclusive(
                f"the workload exited with status {failed.status} on "
                f"{failed.name}, with no power failure{self._give_up()}")
        return cut

    def _run_check(self, name: str, point: CrashPoint | None = None) -> None:
        subject, target = self._subject, self._target
        with self._cluster.changing:
            self._snapshots[target.index].load(keep_pmem=True)
        evidence.stage(target, self._folder, self._scratch)
        self._prepare_target(point)
        target.qmp("cont")
        # Or it would draw the very random numbers that the workload did.
        target.agent.refresh()
        if subject.keep_peers:
            target.run(_NEW_CONNECTION_IDS, system=True)
        check = self._start(target, name, subject.check, mounted=False)
        try:
            _, failed = self._watch([check.job], [check])
            if failed:
                self._outcome.problem = f"exited with status {check.status}"
        except TimeoutError:
            self._outcome.problem = ("was still running after "
                                     f"{subject.timeout:g} s")
        if point and not self._outcome.problem:
            self._cut(point)
            check.publish()
        elif subject.fail_recovery:
            self._outcome.recovery = power.survey(target)
        self._cluster.check()

    def _mount_pmem(self) -> None:
        """Ahead of the workload, so that all places are its own."""
        target = self._target
        if target in self._with_files:
            target.qmp("cont")
            target.run(MOUNT_PMEM)
            target.qmp("stop")

    def _prepare_target(self, point: CrashPoint | None) -> None:
        power.start_afresh(self._target)
        start = power.data_offset(self._target)
        self._target.set("power-fail-follow",
                         [start + offset for offset in self._followed])
        self._armed = point if point and point.kind != END else None
        if point and self._armed:
            power.arm(self._target, point.kind, point.number, point.seed)

    def _start(self, node: Node, name: str, text: str,
               mounted: bool) -> Command:
        mounts = node in self._with_files and not mounted
        env = _LIST_FILES if self._followed and node is self._target else {}
        self._commands.append(Command(node, name, text, self._folder, mounts,
                                      env))
        return self._commands[-1]

    def _watch(self, awaited: Sequence[Job],
               commands: Sequence[Command]) -> tuple[bool, Command | None]:
        """Wait until these jobs end, or the power or a command fails.

        Return whether it was the power, or else the command if any.
        """
        clock = self._cluster.clock
        deadline = clock.now() + self._subject.timeout
        while True:
            for command in commands:
                command.printed()
            failed = next((it for it in commands if it.status), None)
            pending = [job.status for job in awaited if job.running]
            # In this order, as what fails after the point is not at fault.
            if (failed or not pending) and not self._has_reached_point():
                return False, failed
            if clock.now() > deadline:
                raise TimeoutError
            if not self._armed:
                clock.wait(lambda: all(it.done() for it in pending),
                           _POLL_SECONDS)
            elif power.wait_for_failure(self._target, _POLL_SECONDS):
                return True, None

    def _has_reached_point(self) -> bool:
        """The power fails a little later, when the rest is quiet."""
        point = self._armed
        return bool(point and self._target.get("power-fail-points")[point.kind]
                    >= point.number)

    def _cut(self, point: CrashPoint) -> None:
        """Make sure that the power has failed, and note what it lost."""
        # Stopped first, so that the armed failure cannot come in between.
        self._target.qmp("stop")
        if self._armed and not self._has_reached_point():
            self._outcome.missed.append(point)
        self._outcome.losses.append(power.last_loss(self._target)
                                    or power.fail(self._target, point.seed))
        self._target.note(power.NOTE)
        if self._followed:
            self._outcome.stores.append(self._stores())

    def _stores(self) -> dict[int, Store]:
        start = power.data_offset(self._target)
        return {it["offset"] - start: Store(it["pc"], it["sp"], it["bp"],
                                            base64.b64decode(it["stack"]))
                for it in self._target.get("power-fail-stores")}

    def _printed(self) -> str:
        return "".join(command.describe() for command in self._commands)

    def _give_up(self) -> str:
        """End the guests, and say what they printed."""
        self._kill()
        return self._printed() + "".join(
            f"\n  {text}" for node in self._cluster
            if (text := node.describe_refusals()))

    def _kill(self) -> None:
        for node in self._cluster:
            node.kill()


def _empty(folder: Path) -> None:
    """The folder itself stays, as QEMU holds it open."""
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def _pause(node: Node) -> Job:
    """Start a short job, to wait for.

    However slow the host is, the node's other processes meanwhile get as much
    of its CPU as starting a program takes.
    """
    return node.start(["sleep", "0.02"], system=True)


def _settle(commands: list[Command]) -> None:
    """Let the writers print what they were told before the cut."""
    for _ in range(_SETTLING_ROUNDS):
        before = [command.printed() for command in commands]
        for job in [_pause(command.node) for command in commands
                    if command.node.alive and not command.node.paused]:
            job.wait()
        if before == [command.printed() for command in commands]:
            return
