# SPDX-License-Identifier: GPL-2.0-or-later
"""What the model of persistence costs, and what a crash point does.

It follows CPUs only under TCG, so these always use that.
"""

import contextlib
import dataclasses
import shutil
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from rxe_flush import cache
from rxe_flush.build import image, sysroot
from rxe_flush.crash import plan, power, rig
from rxe_flush.crash.trial import Subject
from rxe_flush.errors import Error
from rxe_flush.paths import ROOT
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import GIB, MIB, RXE_FLUSH, Config, DeviceOption
from rxe_flush.vm.node import Node

from ..soak.memory import qemu_kib
from . import host, workloads
from .results import Row, Series, compare
from .workloads import TMPFS, place

_MIB_OF_A_GIB = GIB // MIB
_READS = 5000
_POINTS = 20
_LOG = Subject(
    "if [ $RXF_NODE = 0 ]; then ./log-target; else ./log-writer node0 20; fi",
    "./log-check < /trial/node1.out", target=0, wait_for=(1,), timeout=120)


@contextlib.contextmanager
def _pair(gib: int = 1, platform: str = "strict",
          pmem_parent: Path = TMPFS) -> Iterator[Cluster]:
    """The namespace's metadata takes a 64th of pmem, and a little more."""
    config = Config(accel="tcg", memory=2 * GIB,
                    pmem_size=gib * (GIB + 32 * MIB),
                    device_options=(DeviceOption("platform", platform),))
    with workloads.pair(config, RXE_FLUSH, pmem_parent) as pair:
        yield pair


def _persist(node: Node) -> None:
    node.qmp("stop")
    power.start_afresh(node)
    node.qmp("cont")


def _leave_unflushed(writer: Node, target: Node, mib: int) -> float:
    speed = place(writer, target, "write", mib)
    if target.get("counters")["unflushed_bytes"] < mib * MIB:
        raise Error(f"{target.name} has less unflushed than was written")
    return speed


def _rewrite(pair: Cluster, memory: str, mib: int) -> float:
    with workloads.lending(pair[0], memory, mib):
        place(pair[1], pair[0], "write", mib)
        return place(pair[1], pair[0], "write", 2 * _MIB_OF_A_GIB)


def _fill(pair: Cluster) -> float:
    with workloads.lending(pair[0], "pmem", _MIB_OF_A_GIB):
        _persist(pair[0])
        return _leave_unflushed(pair[1], pair[0], _MIB_OF_A_GIB)


def bandwidth(repeats: int) -> Iterator[Row]:
    """A first pass, which is not counted, has the host find the pages."""
    with _pair() as pair:
        for mib in 16, _MIB_OF_A_GIB:
            row = compare(f"WRITE into pmem, rewriting {mib:,} MiB", "MiB/s",
                          repeats, partial(_rewrite, pair, "pmem", mib),
                          "into RAM", partial(_rewrite, pair, "ram", mib))
            yield row
        yield Row("WRITE into 1 GiB of durable pmem, once", "MiB/s",
                  Series("", [_fill(pair) for _ in range(repeats)]), row.other)


def read(repeats: int) -> Iterator[Row]:
    row = Row("READ under ddio-off, 1 GiB unflushed", "\u00b5s", Series(""),
              Series("none unflushed"), True)
    with (_pair(platform="ddio-off") as (target, writer),
          workloads.lending(target, "pmem", _MIB_OF_A_GIB)):
        for _ in range(repeats):
            _persist(target)
            row.other.samples.append(place(writer, target, "read", _READS))
            _leave_unflushed(writer, target, _MIB_OF_A_GIB)
            row.ours.samples.append(place(writer, target, "read", _READS))
    yield row


def _answer_ms(node: Node) -> float:
    time.sleep(0.005)
    start = time.monotonic()
    node.qmp("query-status")
    return (time.monotonic() - start) * 1000


def monitor(repeats: int) -> Iterator[Row]:
    """The load is 1 GiB of unflushed WRITEs, and then another QP's READs."""
    row = Row("The monitor's slowest answer under load", "ms", Series(""),
              Series("idle"), True)
    with (_pair(platform="ddio-off") as (target, writer),
          workloads.lending(target, "pmem", _MIB_OF_A_GIB)):
        for _ in range(repeats):
            _persist(target)
            row.other.samples.append(max(_answer_ms(target)
                                         for _ in range(200)))
            answers = []
            for verb, count in ("write", _MIB_OF_A_GIB), ("read", _READS):
                job = workloads.start_placing(writer, target, verb, count)
                while job.running:
                    answers.append(_answer_ms(target))
                job.wait()
            row.ours.samples.append(max(answers))
    yield row


def _downtime_ms(unflushed: bool) -> float:
    """The target moves into the writer's place. Its pmem is full each time."""
    with _pair() as pair, tempfile.TemporaryDirectory() as folder:
        source, writer = pair
        with workloads.lending(source, "pmem", _MIB_OF_A_GIB):
            _persist(source)
            _leave_unflushed(writer, source, _MIB_OF_A_GIB)
        if not unflushed:
            _persist(source)
        writer.kill()
        destination = Node(
            dataclasses.replace(source.machine, pmem=writer.machine.pmem),
            writer.cable, Path(folder))
        uri = f"unix:{folder}/stream"
        destination.launch(["-incoming", "defer"])
        try:
            destination.qmp("migrate-incoming", uri=uri)
            source.qmp("migrate-set-parameters", **{"max-bandwidth": 10 * GIB})
            source.qmp("migrate", uri=uri)
            while (info := source.qmp("query-migrate"))["status"] not in (
                    "completed", "failed"):
                time.sleep(0.1)
        finally:
            destination.kill()
        if info["status"] == "failed":
            raise Error(f"migration failed: {info.get('error-desc')}")
        return float(info["downtime"])


def migration(repeats: int) -> Iterator[Row]:
    row = Row("Migration's downtime, 1 GiB unflushed", "ms", Series(""),
              Series("none unflushed"), True)
    for _ in range(repeats):
        row.other.samples.append(_downtime_ms(False))
        row.ours.samples.append(_downtime_ms(True))
    yield row


def _own_mib(node: Node) -> float:
    return qemu_kib(Path(f"/proc/{node.qemu.pid}/smaps").read_text()) / 1024


def memory(repeats: int) -> Iterator[Row]:
    """Taken once: it does not vary, and needs 14 GiB of disk."""
    with (_pair(4, pmem_parent=cache.area("bench")) as (target, writer),
          workloads.lending(target, "pmem", 4 * _MIB_OF_A_GIB)):
        place(writer, target, "read", 1)
        _persist(target)
        before = _own_mib(target)
        _leave_unflushed(writer, target, 4 * _MIB_OF_A_GIB)
        yield Row("QEMU's own memory, 4 GiB unflushed", "MiB",
                  Series("", [_own_mib(target)]),
                  Series("none unflushed", [before]), True)


def _cpu_seconds(cluster: Cluster) -> float:
    return time.process_time() + sum(host.cpu_seconds(node.qemu.pid)
                                     for node in cluster)


def crash_point(repeats: int) -> Iterator[Row]:
    """The manual's test of examples/log."""
    row = Row("A crash point", "s", Series(""), Series("its CPU time"), True)
    example = ROOT / "examples" / "log"
    with tempfile.TemporaryDirectory() as share:
        for name in ("log-target", "log-writer", "log-check"):
            shutil.copy(sysroot.program(
                image.base(), name, [example / f"{name}.c", example / "log.h"],
                ["-libverbs", "-lrdmacm"]), share)
        with rig.assemble(Config(nics=(RXE_FLUSH, RXE_FLUSH),
                                 share=Path(share))) as guests:
            survey = guests.run(_LOG, None).workload
            assert survey
            for _ in range(repeats):
                start, used = time.monotonic(), _cpu_seconds(guests.cluster)
                for point in plan.choose(survey, _POINTS, 4):
                    if problem := guests.run(_LOG, point).problem:
                        raise Error(f"{point}: the check {problem}")
                row.ours.samples.append((time.monotonic() - start) / _POINTS)
                row.other.samples.append(
                    (_cpu_seconds(guests.cluster) - used) / _POINTS)
    yield row


MEASURES = {
    "WRITE into pmem": bandwidth,
    "READ under ddio-off": read,
    "The monitor under load": monitor,
    "Migration's downtime": migration,
    "QEMU's own memory": memory,
    "A crash point": crash_point,
}
