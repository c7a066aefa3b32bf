# SPDX-License-Identifier: GPL-2.0-or-later
"""One seeded run of a command, and what came of it."""

import dataclasses
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..crash.trial import Inconclusive
from ..errors import GuestError, Timeout
from ..progress import Progress
from ..sanitize import findings
from ..vm.cluster import Cluster
from ..vm.config import Config
from ..vm.disturbances import Disturbance
from .copies import Copies

_QUIET_SECONDS = 2


@dataclass(frozen=True)
class Subject:
    config: Config
    command: Sequence[str]
    nodes: Sequence[int]
    timeout: float  # in virtual time


@dataclass(frozen=True)
class Trial:
    seed: int
    disturb: tuple[str, ...]
    max_cpu_seconds: float | None  # beyond what disturbances make others spin
    # Only for the first run, of which nobody knows how long it may take
    max_host_seconds: float | None = None


@dataclass(frozen=True)
class Outcome:
    seed: int
    status: int  # with which `run` would exit
    hung: bool
    problem: str
    disturbances: Sequence[Disturbance]
    seconds: float
    cpu_seconds: float
    digest: str
    copied: Sequence[Path]  # the shares that runs have changed


class Runner:
    """Boots one set of guests, and takes them back for each trial."""

    def __init__(self, subject: Subject, scratch: Path,
                 meanwhile: Callable[[], None]) -> None:
        self._subject = subject
        self._copies = Copies(subject.config, scratch)
        self._meanwhile = meanwhile
        self._cluster: Cluster | None = None

    def close(self) -> None:
        if cluster := self._cluster:
            self._cluster = None
            cluster.close()

    def boot(self) -> Cluster:
        if not self._cluster:
            cluster = Cluster(self._copies.applied_to(dataclasses.replace(
                self._subject.config, restarts=True, pcap=None, trace=None,
                findings=None)))
            cluster.start()
            self._cluster = cluster
        return self._cluster

    def run(self, trial: Trial) -> Outcome:
        while True:
            cluster = self.boot()
            cluster.restart(trial.seed, trial.disturb)
            outcome = self._observe(cluster, trial)
            assert cluster.runs
            needy = self._copies.undo(cluster.runs.clock.changed_files)
            was_refused = not needy.issubset(self._copies.sources)
            if needy:
                self.close()
                self._copies.add(sorted(needy))
            if not was_refused:
                return outcome

    def _observe(self, cluster: Cluster, trial: Trial) -> Outcome:
        """The guests must see all of this just as they do with `run`."""
        assert cluster.runs
        subject, runs = self._subject, cluster.runs
        cpu_at_start = cluster.clock.cpu_seconds()
        started, progress = time.monotonic(), Progress()

        def cpu_seconds() -> float:
            return cluster.clock.cpu_seconds() - cpu_at_start

        def watch() -> None:
            self._meanwhile()
            cluster.findings.all()
            if cluster.time() > subject.timeout:
                raise Timeout(f"it was still running after "
                              f"{subject.timeout:g} s")
            lost = sum(it.length_ns for it in runs.disturbances) / 1e9
            if (trial.max_cpu_seconds and cpu_seconds()
                    > trial.max_cpu_seconds + lost * subject.config.nodes):
                raise Timeout("it was still running after computing for "
                              f"{cpu_seconds():.1f} s")
            if trial.max_host_seconds:
                report(time.monotonic() - started, trial.max_host_seconds)

        def report(spent: float, allowed: float) -> None:
            text = (f"the first run is at {cluster.time():.1f} s of virtual "
                    f"time, and times out at {subject.timeout:g} s")
            if spent > allowed:
                raise Inconclusive(f"--time is over, but {text}")
            if spent > _QUIET_SECONDS:
                progress.show(text)

        statuses = [cluster[index].start(subject.command, stdout=_discard,
                                         stderr=_discard).unless_killed()
                    for index in subject.nodes]
        status, problem = 0, ""
        try:
            cluster.wait(statuses, until_failure=True, meanwhile=watch)
            cluster.check()
        except (Timeout, GuestError) as error:
            status, problem = error.status, str(error).partition("\n")[0]
        outcome = Outcome(trial.seed, status, status == Timeout.status,
                          problem.rstrip(":"), runs.disturbances,
                          cluster.time(), cpu_seconds(), cluster.digest,
                          self._copies.sources)
        if not status:
            status, problem = _verdict(cluster, {
                index: it.result() for index, it
                in zip(subject.nodes, statuses) if it.done()})
            outcome = dataclasses.replace(outcome, status=status,
                                          problem=problem)
        return outcome


def _discard(data: bytes) -> None:
    """A failure is run once more, and shown then."""


def _verdict(cluster: Cluster,
             statuses: dict[int, int | None]) -> tuple[int, str]:
    for index, status in statuses.items():
        if status:
            return status, f"node{index}'s command exited with status {status}"
    if all(status is None for status in statuses.values()):
        return 128 + signal.SIGKILL, "the command was killed with its node"
    for finding in cluster.findings.all():
        if finding.fails:
            return findings.STATUS, f"the sanitizer found an {finding.title}"
    return 0, ""
