# SPDX-License-Identifier: GPL-2.0-or-later
"""The measures that compare our device with itself, or with the host."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator

from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import MIB
from rxe_flush.vm.node import Node

from . import host, workloads
from .results import Row, Series, compare, interleave
from .workloads import MIB_PER_SECOND, Perftest

_MESSAGES = 102400
_ONE_QP = Perftest("ib_write_bw", 65536, _MESSAGES)
_IDLE_SECONDS = 3
_PSN_SPACE = 1 << 24
_PAGE_ENTRY = 8  # bytes of host memory for a registered page


def _bandwidth(test: Perftest, server: Node,
               client: Node) -> Callable[[], float]:
    return lambda: test.run(server, client)[MIB_PER_SECOND]


def disk(pair: Cluster, repeats: int) -> Iterator[Row]:
    yield compare("Durable commit, disk, 16 QPs", "a second", repeats,
                  lambda: workloads.commit(pair[0], pair[1], 16),
                  "one QP", lambda: workloads.commit(pair[0], pair[1], 1))


def loopback(pair: Cluster, repeats: int) -> Iterator[Row]:
    yield compare("Loopback WRITE bandwidth, 1 MiB", "MiB/s", repeats,
                  _bandwidth(Perftest("ib_write_bw", MIB, 10000), pair[0],
                             pair[0]), "the host's memcpy", host.memcpy)


def on_demand(pair: Cluster, repeats: int) -> Iterator[Row]:
    """Only the first message meets page faults."""
    for verb in ("write", "read", "send"):
        pinned, paged = (Perftest(f"ib_{verb}_bw", 65536, _MESSAGES // 2, how)
                         for how in ("", "--odp"))
        yield compare(f"On-demand {verb.upper()} bandwidth", "MiB/s", repeats,
                      _bandwidth(paged, pair[0], pair[1]),
                      "pinned", _bandwidth(pinned, pair[0], pair[1]))


def _acknowledged(node: Node) -> dict[int, int]:
    return {qp["qp"]: qp["unacked-psn"] for qp in node.get("qps")
            if qp["type"] == "RC"}


def _progress(pair: Cluster) -> list[int]:
    """Return how many packets each of 1,024 busy QPs delivers in a while."""
    test = Perftest("ib_write_bw", 65536, 200, "-q 1024 -t 8")
    sent = pair[1].get("counters")["tx_packets"]
    jobs = test.start(pair[0], pair[1])
    marks = []
    for part in (0.2, 0.7):
        goal = sent + part * 1024 * 200 * test.size / 4096
        while jobs[1].running and pair[1].get("counters")["tx_packets"] < goal:
            time.sleep(0.05)
        marks.append(_acknowledged(pair[1]))
    test.finish(jobs)
    return [(marks[1][qp] - psn) % _PSN_SPACE for qp, psn in marks[0].items()]


def busy_qps(pair: Cluster, repeats: int) -> Iterator[Row]:
    many = Perftest("ib_write_bw", 65536, _MESSAGES // 1024, "-q 1024 -t 8")
    yield compare("1,024 busy QPs, total", "MiB/s", repeats,
                  _bandwidth(many, pair[0], pair[1]),
                  "one QP", _bandwidth(_ONE_QP, pair[0], pair[1]))
    yield compare("The same, beside one QP with as much memory", "MiB/s",
                  repeats, _bandwidth(many, pair[0], pair[1]), "64 MiB each",
                  _bandwidth(Perftest("ib_write_bw", 64 * MIB, 100, "-t 8"),
                             pair[0], pair[1]))
    packets = _progress(pair)
    yield Row("The slowest of those QPs", "packets",
              Series("", [min(packets)]),
              Series("their mean", [statistics.mean(packets)]))


def retransmissions(pair: Cluster, _: int) -> Iterator[Row]:
    """With no fault injected, every one is needless."""
    for verb in ("write", "read"):
        before = pair[1].counters()
        test = Perftest(f"ib_{verb}_bw", 65536, 16, "-q 4000 -t 4")
        test.run(pair[0], pair[1])
        again, sent = (pair[1].counters()[name] - before[name]
                       for name in ("retransmissions", "tx_packets"))
        yield Row(f"Retransmissions with 4,000 QPs, {verb.upper()}", "packets",
                  Series("", [again]), Series("all sent", [sent]), True)


def idle_qps(pair: Cluster, repeats: int) -> Iterator[Row]:
    """One pair cannot take turns: making the QPs takes too long."""
    measure = _bandwidth(_ONE_QP, pair[0], pair[1])
    alone = [measure() for _ in range(repeats)]
    with contextlib.ExitStack() as stack:
        for node in pair:
            stack.enter_context(workloads.holding(node, "qps 10000"))
        among = [measure() for _ in range(repeats)]
    yield Row("One busy QP among 10,000 idle", "MiB/s", Series("", among),
              Series("one QP", alone))


def registration(pair: Cluster, repeats: int) -> Iterator[Row]:
    """Both are given for each GiB, so growth with the size shows below 1."""
    def measure(mib: int, seconds: Series, memory: Series) -> None:
        before = pair[0].get("counters")["pages"]
        with workloads.holding(pair[0], f"mib {mib}") as output:
            pages = pair[0].get("counters")["pages"] - before
        seconds.samples.append(float(output.split()[0]) * 1000 * 1024 / mib)
        memory.samples.append(pages * _PAGE_ENTRY / mib)

    rows = [Row("Registering 1 GiB", unit, Series(""), Series("100 MiB"), True)
            for unit in ("ms a GiB", "host KiB a GiB")]
    interleave(repeats, lambda: measure(1024, rows[0].ours, rows[1].ours),
               lambda: measure(100, rows[0].other, rows[1].other))
    yield from rows


def _idle_cost(node: Node, cpu: Series, wake_ups: Series) -> None:
    def count() -> int:
        return node.qemu_log.read_bytes().count(b"rxf_work")

    node.qmp("trace-event-set-state", name="rxf_work", enable=True)
    woken, used = count(), host.cpu_seconds(node.qemu.pid)
    time.sleep(_IDLE_SECONDS)
    used = host.cpu_seconds(node.qemu.pid) - used
    cpu.samples.append(100 * used / _IDLE_SECONDS)
    wake_ups.samples.append((count() - woken) / _IDLE_SECONDS)
    node.qmp("trace-event-set-state", name="rxf_work", enable=False)


def idle(pair: Cluster, repeats: int) -> Iterator[Row]:
    rows = [Row("Idle with 1,000 connected QPs", unit, Series(""),
                Series("no QPs"), True)
            for unit in ("% of a core for QEMU", "device wake-ups a second")]
    for _ in range(repeats):
        _idle_cost(pair[0], rows[0].other, rows[1].other)
    with workloads.holding(pair[0], "qps 1000"):
        for _ in range(repeats):
            _idle_cost(pair[0], rows[0].ours, rows[1].ours)
    yield from rows


MEASURES = {
    "Durable commit, disk": disk,
    "Loopback WRITE bandwidth": loopback,
    "On-demand bandwidth": on_demand,
    "1,024 busy QPs": busy_qps,
    "Retransmissions with 4,000 QPs": retransmissions,
    "Registering memory": registration,
    "Idle device": idle,
    "10,000 idle QPs": idle_qps,
}
