# SPDX-License-Identifier: GPL-2.0-or-later
"""`rxe-flush soak`."""

import argparse
import tempfile
import time
from pathlib import Path

from rxe_flush import arguments, cache
from rxe_flush.progress import say
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import MIB, RXE_FLUSH, Config

from ..soak import memory
from ..soak.load import Load

_REPORT_SECONDS = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--time", type=arguments.seconds, default="20m", metavar="TIME",
        help=f"for how long; there are at least {memory.MIN_SAMPLES} rounds "
        "(default: 20m)")
    add("--seed", type=int, default=1, metavar="N",
        help="chooses the traffic and the faults (default: 1)")
    arguments.add_qemu_source(parser)


def _soak(cluster: Cluster, load: Load, seconds: float) -> list[memory.Gauge]:
    watches = [memory.Watch(node) for node in cluster]
    gauges = [gauge for watch in watches for gauge in watch.gauges]
    start, reports = time.monotonic(), 0
    while ((elapsed := time.monotonic() - start) < seconds
           or load.totals["rounds"] < memory.MIN_SAMPLES):
        load.run_round()
        cluster.check()
        for watch in watches:
            watch.sample()
        if elapsed >= reports * _REPORT_SECONDS:
            reports += 1
            say(f"round {load.totals['rounds']}: " + "; ".join(
                f"{it.name}: {it.samples[-1]}" for it in gauges))
    load.finish()
    cluster.check()
    return gauges


def main(args: argparse.Namespace) -> int:
    say(f"soaking for {args.time:g} s with seed {args.seed}")
    with tempfile.TemporaryDirectory(dir=cache.area("soak")) as pmem:
        # Huge pages would add steps of 2 MiB, at times of the kernel's choice.
        config = Config(
            nics=(RXE_FLUSH, RXE_FLUSH), pmem=Path(pmem), pmem_size=32 * MIB,
            kernel_args=("transparent_hugepage=madvise",),
            qemu_src=args.qemu_src)
        with Cluster(config) as cluster:
            load = Load(cluster, args.seed)
            gauges = _soak(cluster, load, args.time)
    for name, count in load.totals.items():
        print(f"{name:<26}{count:>13}")
    print(f"\n{memory.table(gauges)}")
    return 0 if all(gauge.flat for gauge in gauges) else 1
