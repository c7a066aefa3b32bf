# SPDX-License-Identifier: GPL-2.0-or-later
"""What more nodes, more senders and a capture cost."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import RXE_FLUSH, Config

from . import host
from .results import Row, compare
from .workloads import MIB_PER_SECOND, TMPFS, Perftest

_SIZE = 65536
_SECONDS = 4


def _guests(count: int, pcap: Path | None = None) -> Cluster:
    return Cluster(Config(nics=(RXE_FLUSH,) * count, accel="tcg", pcap=pcap,
                          warm=True))


def _bandwidth(cluster: Cluster, messages: int) -> Callable[[], float]:
    test = Perftest("ib_write_bw", _SIZE, messages)
    return lambda: test.run(cluster[0], cluster[1])[MIB_PER_SECOND]


def _among(count: int, repeats: int) -> Iterator[Row]:
    with _guests(count) as many, _guests(2) as pair:
        yield compare(f"Two busy nodes among {count}", "MiB/s", repeats,
                      _bandwidth(many, 100000), "a pair",
                      _bandwidth(pair, 100000))


def _into_one(cluster: Cluster, writers: int) -> float:
    """All are timed for the middle half of the same few seconds."""
    tests = [Perftest("ib_write_bw", _SIZE, None,
                      f"-D {_SECONDS} -p {18700 + k}") for k in range(writers)]
    servers = [test.serve(cluster[0], port=18700 + k)
               for k, test in enumerate(tests)]
    clients = [test.connect(cluster[0], cluster[k + 1])
               for k, test in enumerate(tests)]
    return sum(test.finish((server, client))[MIB_PER_SECOND]
               for test, server, client in zip(tests, servers, clients))


def _incast(repeats: int) -> Iterator[Row]:
    with _guests(4) as cluster:
        yield compare("Three writers into one node, in all", "MiB/s", repeats,
                      partial(_into_one, cluster, 3), "one writer",
                      partial(_into_one, cluster, 1))


def _capture(repeats: int) -> Iterator[Row]:
    """Each run starts an empty file, as the host's plain write does."""
    def measure() -> float:
        speed = _bandwidth(captured, 10000)()
        os.truncate(file, 0)
        return speed

    with (tempfile.TemporaryDirectory(dir=TMPFS) as folder,
          _guests(2, file := Path(folder, "capture")) as captured):
        yield compare("Bandwidth with --pcap, to tmpfs", "MiB/s", repeats,
                      measure, "a plain write", partial(host.appends, TMPFS))


MEASURES: dict[str, Callable[[int], Iterator[Row]]] = {
    "Two busy nodes among 4": partial(_among, 4),
    "Two busy nodes among 16": partial(_among, 16),
    "Three writers": _incast,
    "Bandwidth with --pcap": _capture,
}
