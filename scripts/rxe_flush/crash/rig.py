# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests that run a workload, lose power and run a check, over and over."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from .. import cache, disk
from ..errors import Timeout
from ..progress import say
from ..vm import pmem
from ..vm.agent import DEFAULT_TIMEOUT
from ..vm.cluster import Cluster
from ..vm.config import Config, Mount
from ..vm.monitor import QmpError
from ..vm.snapshot import Snapshot
from . import command, evidence, power
from .plan import CrashPoint
from .trial import Inconclusive, Outcome, Subject, Trial

# Leaves the usual programs in the page cache. Only code that is there stays
# translated from one trial to the next.
_PREPARE = """
cat $(ldd /usr/bin/rping | grep -o '/[^ :]*') /usr/lib/*/libibverbs/librxe-* \\
    /bin/sleep > /dev/null
ibv_devices
"""
_UNMOUNT_PMEM = """
while read -r _ folder _; do
    [ "$folder" != /pmem ] || { echo yes; exec umount /pmem; }
done < /proc/mounts
"""


class Rig:
    """Saves booted guests, and starts each trial from there."""

    def __init__(self, cluster: Cluster, scratch: Path) -> None:
        self.cluster = cluster
        self._scratch = scratch
        for job in [node.start(_PREPARE, system=True) for node in cluster]:
            job.wait()
        # The set-up may have made another use of the pmem.
        self._had_pmem_mounted = [
            node for node in cluster if node.run(_UNMOUNT_PMEM).stdout]
        cluster.check()
        for node in cluster:
            node.qmp("stop")
            power.start_afresh(node)
        self._snapshots = [Snapshot(node) for node in cluster]
        if cluster.runs:
            cluster.runs.clock.mark()

    def run(self, subject: Subject, point: CrashPoint | None) -> Outcome:
        """Run the workload, with a power failure or none, and the check."""
        with self._trial(subject) as trial:
            return trial.run(point)

    def follow_stores(self, subject: Subject, point: CrashPoint,
                      offsets: Sequence[int]) -> Outcome:
        """Run the workload again, to see what stores to these bytes."""
        with self._trial(subject) as trial:
            return trial.follow_stores(point, offsets)

    def recheck(self, subject: Subject, kept: Path) -> Outcome:
        with self._trial(subject) as trial:
            return trial.recheck(kept)

    def keep(self, parent: Path | None, name: str) -> Path:
        """Keep what the last check was given, by default with the logs."""
        folder = evidence.keep(self._scratch, parent or self.cluster.folder,
                               name)
        if self.cluster.timeline:
            self.cluster.timeline.save(folder / evidence.TRACE)
        return folder

    def leave_as_checked(self) -> None:
        """Let the nodes run on that the last check could reach."""
        for snapshot in self._snapshots:
            if snapshot.halted:
                snapshot.node.kill()
            elif snapshot.node.alive:
                snapshot.node.qmp("cont")

    @contextlib.contextmanager
    def _trial(self, subject: Subject) -> Iterator[Trial]:
        try:
            with disk.writing(self._scratch):
                yield Trial(self.cluster, self._snapshots, subject,
                            self._scratch,
                            self._had_pmem_mounted)
            self.cluster.findings.show_new()
        except QmpError:
            self.cluster.check()  # which says why, if QEMU has ended
            raise


def _set_up(cluster: Cluster, text: str, timeout: float) -> None:
    for node, job in [(node, node.start(text)) for node in cluster]:
        try:
            result = job.wait(timeout, check=False)
        except Timeout as error:
            raise Timeout(f"--setup: {error}") from None
        if result.status:
            raise Inconclusive(f"--setup exited with status {result.status} "
                               f"on {node.name}:\n{job.output[-4000:]}")


@contextlib.contextmanager
def assemble(config: Config, setup: str | None = None,
             timeout: float = DEFAULT_TIMEOUT) -> Iterator[Rig]:
    """Boot and save the guests, on copies of the pmem files."""
    with tempfile.TemporaryDirectory(dir=cache.new_run_folder()) as name:
        scratch, trial = Path(name), Path(name, evidence.TRIAL)
        trial.mkdir()
        cluster = Cluster(dataclasses.replace(
            power.allow_failure(config, "crash-test"), pmem=scratch,
            ram_files=scratch, log_refusals=True, keeps_record=True,
            mounts=(*config.mounts, Mount(trial, Path("/", evidence.TRIAL))),
            qemu_args=(*config.qemu_args, *command.QEMU_ARGS),
            kernel_args=(*config.kernel_args, *command.KERNEL_ARGS)))
        pmem.copy_all(config, scratch)
        say("booting the guests")
        with cluster:
            if setup:
                _set_up(cluster, setup, timeout)
            yield Rig(cluster, scratch)
