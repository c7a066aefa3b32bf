# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests that run a workload, lose power and run a check, over and over."""

import contextlib
import dataclasses
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent import futures
from dataclasses import dataclass
from pathlib import Path

from .. import cache, hints
from ..errors import Error, Timeout
from ..progress import indent, say, tail
from ..vm import pmem
from ..vm.agent import MAX_CAPTURE, Job
from ..vm.cluster import Cluster
from ..vm.config import Config
from ..vm.monitor import QmpError
from ..vm.node import Node
from ..vm.options import shared_folder
from ..vm.snapshot import Snapshot
from . import power
from .plan import END, CrashPoint

_SHOWN_LINES = 10
_SETTLING_ROUNDS = 10
_POLL_SECONDS = 0.05

# Leaves the 9p folders unmounted, and the usual programs in the page cache.
_PREPARE = """
set -e
modprobe --all 9pnet_virtio 9p
mkdir /trial
for tag; do
    echo "$tag /$tag 9p trans=virtio,version=9p2000.L,msize=512000,access=any"
done > /etc/fstab
umount --all --types 9p
mount --version
ibv_devices
sleep 0
"""

# The terminal's hang-up must not end a server that was left in the background.
_ENTER = """
trap '' HUP
mount --all && cd "$1" && exec sh -c "$3" < /dev/null 2> "/trial/$2.err"
"""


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


@dataclass(frozen=True)
class Outcome:
    passed: dict[str, int]  # the writes and flushes that the target saw
    loss: power.Loss | None
    problem: str | None  # how the check failed
    printed: str


class _Command:
    """A user's command, on a terminal so that no line stays in a buffer."""

    def __init__(self, node: Node, name: str, text: str, trial: Path) -> None:
        self.node = node
        self.name = name
        self.printed = bytearray()
        self._text = text
        self._errors = trial / f"{name}.err"
        folder = "/share" if node.machine.config.share else "/root"
        self.job = node.start(
            ["sh", "-c", _ENTER, "sh", folder, name, text], cwd="/",
            env={"TERM": "dumb"}, terminal=(24, 80), stdout=self._keep,
            stderr=self._keep)

    @property
    def stdout(self) -> bytes:
        return bytes(self.printed).replace(b"\r\n", b"\n")

    def describe(self) -> str:
        lines = self.stdout.decode(errors="replace").splitlines()
        lines = lines[-_SHOWN_LINES:]
        if self._errors.is_file() and not self._errors.is_symlink():
            lines += tail(self._errors, _SHOWN_LINES)
        if not lines:
            return ""
        return (f"\n  the output of {self.name} ended with:\n"
                + indent(line[:500] for line in lines) + self._hint())

    def _hint(self) -> str:
        status = self.job.status
        if self.job.running or status.exception() or not status.result():
            return ""
        hint = hints.explain(["sh", "-c", self._text], status.result(),
                             self.node.machine.config.share)
        return f"\n  {hint}" if hint else ""

    def _keep(self, data: bytes) -> None:
        if len(self.printed) > MAX_CAPTURE:
            raise Error(f"{self.name} printed over {MAX_CAPTURE >> 20} MiB")
        self.printed += data


class Rig:
    """Saves booted guests, and starts each trial from there."""

    def __init__(self, cluster: Cluster, trial: Path) -> None:
        self.cluster = cluster
        self._trial = trial
        tags = ["trial", *(["share"] if cluster.config.share else [])]
        for job in [node.start(["sh", "-c", _PREPARE, "sh", *tags], cwd="/")
                    for node in cluster]:
            job.wait()
        cluster.check()
        self._snapshots = [Snapshot(node) for node in cluster]

    def run(self, subject: Subject, point: CrashPoint | None) -> Outcome:
        """Run the workload, with a power failure or none, and the check."""
        try:
            return _Trial(self.cluster, self._snapshots, subject,
                          self._trial).run(point)
        except QmpError:
            self.cluster.check()  # which says why, if QEMU has ended
            raise
        finally:
            _kill(self.cluster)


class _Trial:
    def __init__(self, cluster: Cluster, snapshots: list[Snapshot],
                 subject: Subject, trial: Path) -> None:
        self._cluster = cluster
        self._snapshots = snapshots
        self._subject = subject
        self._trial = trial
        self._target = cluster[subject.target]

    def run(self, point: CrashPoint | None) -> Outcome:
        commands = self._start_workload(point)
        loss = self._run_workload(commands, point)
        passed = self._target.get("power-fail-points")
        self._cluster.check()
        _kill(self._cluster)
        for command in commands:
            self._save_output(command)
        check, problem = self._run_check()
        return Outcome(passed, loss, problem, "".join(
            command.describe() for command in [*commands, check]))

    def _start_workload(self, point: CrashPoint | None) -> list[_Command]:
        shutil.rmtree(self._trial)
        self._trial.mkdir()
        for snapshot in self._snapshots:
            snapshot.load()
        for snapshot in self._snapshots:
            snapshot.resume()
        if point and point.kind != END:
            power.arm(self._target, point.kind, point.number, point.seed)
        return [_Command(node, node.name, self._subject.workload, self._trial)
                for node in self._cluster]

    def _run_workload(self, commands: list[_Command],
                      point: CrashPoint | None) -> power.Loss | None:
        """Run until the power has failed, and return what it lost."""
        awaited = [commands[index].job for index in self._subject.wait_for]
        loss = self._watch(commands, awaited)
        if not loss:
            # The target gets a moment in which to finish too, or to fail.
            loss = self._watch(commands, [_pause(self._target)])
        if loss:
            _settle([c for c in commands if c.node is not self._target])
        elif point:
            # Stopped first, so that the armed failure cannot come in between.
            self._target.qmp("stop")
            loss = (power.last_loss(self._target)
                    or power.fail(self._target, point.seed))
        return loss

    def _watch(self, commands: list[_Command],
               awaited: list[Job]) -> power.Loss | None:
        """Wait until these jobs have ended, or the power has failed."""
        deadline = time.monotonic() + self._subject.timeout
        while True:
            # In this order, as what fails after the cut is not at fault.
            over = not any(job.running for job in awaited)
            failed = [c for c in commands
                      if not c.job.running and c.job.status.result()]
            if loss := power.last_loss(self._target):
                return loss
            if failed:
                raise Inconclusive(
                    f"the workload exited with status "
                    f"{failed[0].job.status.result()} on {failed[0].name}, "
                    "with no power failure" + self._describe(commands))
            if over:
                return None
            if time.monotonic() > deadline:
                standing = self._cluster.describe()
                raise Timeout(
                    f"the workload ran over {self._subject.timeout:g} s; see "
                    f"--timeout and --wait-for{self._describe(commands)}\n"
                    + standing)
            futures.wait([job.status for job in awaited], _POLL_SECONDS)

    def _describe(self, commands: list[_Command]) -> str:
        """End the guests, and say what they printed."""
        _kill(self._cluster)
        return ("".join(command.describe() for command in commands)
                + "".join(f"\n  {text}" for node in self._cluster
                          if (text := node.describe_refusals())))

    def _save_output(self, command: _Command) -> None:
        path = self._trial / f"{command.name}.out"
        # Never through a link that a guest has left there.
        path.unlink(missing_ok=True)
        with path.open("xb") as file:
            file.write(command.stdout)

    def _run_check(self) -> tuple[_Command, str | None]:
        snapshot = self._snapshots[self._target.index]
        snapshot.load(keep_pmem=True)
        snapshot.resume()
        check = _Command(self._target, "check", self._subject.check,
                         self._trial)
        try:
            status = check.job.status.result(self._subject.timeout)
            problem = f"exited with status {status}" if status else None
        except TimeoutError:
            problem = f"was still running after {self._subject.timeout:g} s"
        self._cluster.check()
        return check, problem


def _kill(cluster: Cluster) -> None:
    for node in cluster:
        node.kill()


def _pause(node: Node) -> Job:
    """Start a short job, to wait for.

    However slow the host is, the node's other processes meanwhile get as much
    of its CPU as starting a program takes.
    """
    return node.start(["sleep", "0.02"], cwd="/")


def _settle(commands: list[_Command]) -> None:
    """Let the writers print what they were told before the cut."""
    for _ in range(_SETTLING_ROUNDS):
        before = [len(command.printed) for command in commands]
        for job in [_pause(command.node) for command in commands]:
            job.wait()
        if before == [len(command.printed) for command in commands]:
            return


def _copy_pmem(config: Config, folder: Path) -> None:
    for index in range(config.nodes):
        path = config.pmem and pmem.path_of(config.pmem, index)
        if path and path.exists():
            with contextlib.closing(pmem.PmemFile(path, config.pmem_size,
                                                  read_only=True)):
                pmem.copy_sparsely(path, pmem.path_of(folder, index))


@contextlib.contextmanager
def assemble(config: Config) -> Iterator[Rig]:
    """Boot and save the guests, on copies of the pmem files."""
    with tempfile.TemporaryDirectory(dir=cache.new_run_folder()) as name:
        scratch, trial = Path(name), Path(name, "trial")
        trial.mkdir()
        cluster = Cluster(dataclasses.replace(
            config, pmem=scratch, ram_files=scratch, log_refusals=True,
            qemu_args=(*config.qemu_args, *shared_folder("trial", trial))))
        _copy_pmem(config, scratch)
        say("booting the guests")
        with cluster:
            yield Rig(cluster, trial)
