# SPDX-License-Identifier: GPL-2.0-or-later
"""Pollers that share a CPU, with our provider and with the stock one."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rxe_flush.progress import say
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import RXE_FLUSH, STOCK, Config

from . import workloads
from .results import Row, compare


def _exchange(pair: Cluster) -> float:
    test = workloads.Perftest("ib_send_lat", 64, 300)
    return 2 * test.run(pair[0], pair[0])[workloads.TYPICAL]


def _reads(pollers: int, computers: int, size: int, pair: Cluster) -> float:
    server = pair[1].serve("exec pollers")
    result = pair[0].run(f"pollers node1 {pollers} {computers} {size}")
    server.signal()
    server.wait(check=False)
    return float(result.stdout)


_RATE = "READs a second"
MEASURES: dict[str, tuple[str, Callable[[Cluster], float]]] = {
    "Pollers: two that answer each other": ("\u00b5s an exchange", _exchange),
    **{f"Pollers: {name}, {size_name}":
       (_RATE, partial(_reads, pollers, computers, size))
       for name, pollers, computers in (
           ("one alone", 1, 0), ("one beside a thread that computes", 1, 1),
           ("four independent", 4, 0),
           ("four beside a thread that computes", 4, 1))
       for size_name, size in (("64 B", 64), ("256 KiB", 256 << 10))},
}


def rows(names: Sequence[str], base: Config, repeats: int) -> Iterator[Row]:
    ours, stock = (
        workloads.pair(dataclasses.replace(base, provider=provider), RXE_FLUSH,
                       workloads.TMPFS) for provider in (RXE_FLUSH, STOCK))
    with ours as first, stock as second:
        for name in names:
            say(f"measuring {name}")
            unit, run = MEASURES[name]
            row = compare(name, unit, repeats, partial(run, first),
                          "the stock provider", partial(run, second))
            row.lower_is_better = unit != _RATE
            yield row
