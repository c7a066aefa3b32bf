# SPDX-License-Identifier: GPL-2.0-or-later
"""What --sanitize costs."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial

from rxe_flush.progress import say
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import RXE_FLUSH, SANITIZE, Config, DeviceOption

from .results import Row, Series, interleave
from .workloads import MIB_PER_SECOND, MILLION_PER_SECOND, TYPICAL, Perftest

MEASURES = {
    **{f"Sanitized {verb} bandwidth, 64 KiB":
       ("MiB/s", Perftest(f"ib_{verb.lower()}_bw", 65536, 30000),
        MIB_PER_SECOND) for verb in ("WRITE", "READ", "SEND")},
    "Sanitized SEND latency, 64 B":
        ("\u00b5s", Perftest("ib_send_lat", 64, 6000), TYPICAL),
    "Sanitized WRITE message rate, 64 B":
        ("million a second", Perftest("ib_write_bw", 64, 100000),
         MILLION_PER_SECOND),
}


def _sample(test: Perftest, column: int, cluster: Cluster,
            series: Series) -> None:
    series.samples.append(test.run(cluster[0], cluster[1])[column])


def rows(names: Sequence[str], base: Config, repeats: int) -> Iterator[Row]:
    plain = dataclasses.replace(base, nics=(RXE_FLUSH,) * 2, pmem_size=None)
    with (Cluster(plain) as off, Cluster(dataclasses.replace(
            plain, device_options=(DeviceOption(SANITIZE, "on"),))) as on):
        for name in names:
            say(f"measuring {name}")
            unit, test, column = MEASURES[name]
            row = Row(name, unit, Series("--sanitize"), Series("without"),
                      lower_is_better="latency" in name)
            interleave(repeats, partial(_sample, test, column, on, row.ours),
                       partial(_sample, test, column, off, row.other))
            yield row
