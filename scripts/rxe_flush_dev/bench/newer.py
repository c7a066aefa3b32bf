# SPDX-License-Identifier: GPL-2.0-or-later
"""XRC, rails, rates, traces and dma-buf, through each interface that has them.

The sizes are not those of the other measures, which the device was tuned to.
"""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from functools import partial

from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import MIB, RXE_FLUSH, STOCK, Config
from rxe_flush.vm.node import Node

from . import workloads
from .results import Row, compare, sample
from .workloads import MIB_PER_SECOND, TMPFS, Perftest

_PORT = 18700
_SMALL, _LARGE = 200, 3_000_000
_RATE = "40Gbit"


@dataclasses.dataclass(frozen=True)
class _Case:
    name: str
    size: int
    iterations: int
    options: str = ""
    provider: str = RXE_FLUSH
    programs: int = 1  # on each node's one CPU


_CASES = [
    _Case("ibv_wr_*, 200 B", _SMALL, 100000),
    _Case("ibv_wr_*, 3 MB", _LARGE, 500),
    _Case("ibv_post_send, 200 B", _SMALL, 100000, "--use_old_post_send"),
    _Case("stock provider, 200 B", _SMALL, 50000, provider=STOCK),
    _Case("3 programs a CPU, 3 MB", _LARGE, 1200, programs=3)]


def _sent(node: Node) -> int:
    return node.counters()["tx_bytes"]


def _together(pair: Cluster, test: Perftest, case: _Case) -> float:
    """Time the middle of it by the NIC: each program's own figure is off."""
    ports = range(_PORT, _PORT + case.programs)
    tests = [dataclasses.replace(test, options=f"{test.options} -p {port}")
             for port in ports]
    servers = [it.serve(pair[0], port=port) for it, port in zip(tests, ports)]
    start = _sent(pair[1])
    clients = [it.connect(pair[0], pair[1]) for it in tests]
    marks = []
    for part in 0.2, 0.8:
        goal = start + part * case.programs * case.iterations * case.size
        while _sent(pair[1]) < goal and any(job.running for job in clients):
            time.sleep(0.02)
        marks.append((_sent(pair[1]), time.monotonic()))
    for job in *clients, *servers:
        job.wait()
    return (marks[1][0] - marks[0][0]) / MIB / (marks[1][1] - marks[0][1])


def _bandwidth(pair: Cluster, case: _Case, options: str = "") -> float:
    test = Perftest("ib_write_bw", case.size, case.iterations,
                    f"{case.options} {options}", case.provider)
    if case.programs > 1:
        return _together(pair, test, case)
    return test.run(pair[0], pair[1])[MIB_PER_SECOND]


def _with_rate(pair: Cluster, case: _Case) -> float:
    pair[1].fault(rate=_RATE)
    try:
        return _bandwidth(pair, case)
    finally:
        pair[1].clear_faults()


def _transfers(base: Config, repeats: int) -> Iterator[Row]:
    plain = dataclasses.replace(base, nics=(RXE_FLUSH,) * 2, pmem_size=None)
    with contextlib.ExitStack() as stack:
        pair, rails, traced = (
            stack.enter_context(Cluster(config)) for config in (
                plain, dataclasses.replace(plain, rails=2),
                dataclasses.replace(plain, keeps_record=True)))
        for case in _CASES:
            ways = {
                "RC": partial(_bandwidth, pair, case),
                "XRC": partial(_bandwidth, pair, case, "-c XRC"),
                "The second rail": partial(_bandwidth, rails, case,
                                           "-d ${RXF_DEVS#*,}"),
                f"A rate of {_RATE}": partial(_with_rate, pair, case),
                "A trace": partial(_bandwidth, traced, case)}
            if case.provider == STOCK:
                del ways["XRC"]
            plain_rc, *others = sample(repeats, *ways.items())
            for it in others:
                yield Row(f"{it.label}: {case.name}", "MiB/s", it, plain_rc)


def _dmabuf(base: Config, repeats: int) -> Iterator[Row]:
    with workloads.pair(base, RXE_FLUSH, TMPFS) as pair:
        for name, what, size, programs in (
                ("WRITEs of 12 KiB", "write", 12 << 10, 1),
                ("WRITEs of 900 KiB", "write", 900 << 10, 1),
                ("registering 12 KiB", "register", 12 << 10, 1),
                ("registering 48 MiB", "register", 48 << 20, 1),
                ("the same, 3 programs a CPU", "register", 48 << 20, 3)):
            rate = partial(workloads.rate, pair[0], pair[1], what,
                           programs=programs)
            yield compare(f"dma-buf: {name}", "a second", repeats,
                          partial(rate, memory=f"{size} dmabuf"),
                          "plain memory", partial(rate, memory=str(size)))


MEASURES: dict[str, Callable[[Config, int], Iterator[Row]]] = {
    "XRC, rails, rates and traces": _transfers,
    "dma-buf": _dmabuf,
}
