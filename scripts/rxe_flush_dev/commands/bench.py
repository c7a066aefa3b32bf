# SPDX-License-Identifier: GPL-2.0-or-later
"""`rxe-flush bench`."""

import argparse
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rxe_flush import arguments, cache
from rxe_flush.errors import UsageError
from rxe_flush.progress import say
from rxe_flush.vm import config
from rxe_flush.vm.config import GIB, RXE_FLUSH, SOFT_ROCE, Config

from .. import storage
from ..bench import (chart, computing, features, host, network, newer,
                     overhead, persistence, pollers, results, scaling, seeds,
                     starting, suites, versus, workloads)
from ..bench.results import Row, Series
from ..bench.workloads import TMPFS

_MAX_REPEATS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("filters", nargs="*", type=str.lower, metavar="FILTER",
        help="take only the measures whose names contain one of these")
    add("--repeats", type=int, default=5, metavar="N",
        help="runs of each measure (default: 5)")
    add("--json", type=arguments.path, default="bench.json", metavar="FILE",
        help="where to write every sample (default: bench.json)")
    add("--chart", type=arguments.path, default="bench.svg", metavar="FILE",
        help="where to draw the ratios (default: bench.svg)")
    add("--accel", type=str.lower, choices=config.ACCELERATORS, default="tcg",
        help="for both devices (default: tcg)")
    add("--provider", type=str.lower, choices=config.PROVIDERS,
        default=Config.provider,
        help="for our device, beside Soft-RoCE, many QPs, the sanitizer or "
        "traces (default: rxe-flush)")


def _measure(names: Sequence[str], accel: str, provider: str,
             repeats: int) -> Iterator[Row]:
    base = Config(accel=accel, provider=provider, pmem_size=64 * config.MIB,
                  warm=True)
    for measures, guests in (
            (versus.MEASURES, base),
            (features.MEASURES,
             dataclasses.replace(base, packages=storage.PACKAGES)),
            (features.SEVERAL_CPUS, dataclasses.replace(base, cpus=2))):
        if chosen := [it for it in measures if it.names[0] in names]:
            with (workloads.pair(guests, RXE_FLUSH, TMPFS) as ours,
                  workloads.pair(guests, SOFT_ROCE, TMPFS) as peer):
                yield from versus.rows(chosen, ours, peer, repeats)
    if alone := [name for name in scaling.MEASURES if name in names]:
        with workloads.pair(dataclasses.replace(base, memory=2 * GIB),
                            RXE_FLUSH, cache.area("bench")) as ours:
            for name in alone:
                say(f"measuring {name}")
                yield from scaling.MEASURES[name](ours, repeats)
    if polling := [name for name in pollers.MEASURES if name in names]:
        yield from pollers.rows(polling, base, repeats)
    if watched := [name for name in overhead.MEASURES if name in names]:
        yield from overhead.rows(watched, base, repeats)
    if programs := [name for name in computing.MEASURES if name in names]:
        yield from computing.rows(programs, base, repeats)
    for name, measure in (network.MEASURES | persistence.MEASURES
                          | seeds.MEASURES).items():
        if name in names:
            say(f"measuring {name}")
            yield from measure(repeats)
    for name, take in (newer.MEASURES | suites.MEASURES).items():
        if name in names:
            say(f"measuring {name}")
            yield from take(base, repeats)
    for name, start in starting.MEASURES.items():
        if name in names:
            say(f"measuring {name}")
            yield start(name, accel, repeats)


def _limits(repeats: int) -> list[Series]:
    limits: dict[str, Callable[[], float]] = {
        "memcpy, MiB/s": host.memcpy,
        "A new file on tmpfs, MiB/s": partial(host.appends, TMPFS),
        "A new file on the cache's disk, unsynced, MiB/s":
            partial(host.appends, cache.area("bench")),
        "4 KiB synced to the cache's disk, a second":
            partial(host.syncs, cache.area("bench"))}
    return [Series(label, [measure() for _ in range(repeats)])
            for label, measure in limits.items()]


def _choose(filters: Sequence[str]) -> list[str]:
    compared = [*versus.MEASURES, *features.MEASURES, *features.SEVERAL_CPUS]
    names = [*(it.names[0] for it in compared), *scaling.MEASURES,
             *pollers.MEASURES, *overhead.MEASURES, *network.MEASURES,
             *persistence.MEASURES, *seeds.MEASURES, *starting.MEASURES,
             *computing.MEASURES, *newer.MEASURES, *suites.MEASURES]
    for word in filters:
        if not any(word in name.lower() for name in names):
            raise UsageError(f"no measure matches {word!r}; they are:\n  "
                             + "\n  ".join(names))
    return [name for name in names
            if not filters or any(word in name.lower() for word in filters)]


def main(args: argparse.Namespace) -> int:
    config.check_range("--repeats", args.repeats, 1, _MAX_REPEATS)
    for path in (args.json, args.chart):
        if path.is_dir() or not path.parent.is_dir():
            raise UsageError(f"{path} is not a file in a folder that exists")
    rows = []
    for row in _measure(_choose(args.filters), args.accel, args.provider,
                        args.repeats):
        say(f"  {row.name}, {row.unit}: {row.ours} against {row.other}")
        rows.append(row)
    limits = _limits(args.repeats)
    print(results.table(rows, limits))
    args.json.write_text(results.as_json(rows, limits, {
        **host.description(), "accel": args.accel, "provider": args.provider,
        "repeats": args.repeats}))
    say(f"wrote {args.json}")
    if bars := [row for row in rows
                if any(row.name == it.names[0] for it in versus.MEASURES)]:
        args.chart.write_text(chart.svg(bars))
        say(f"wrote {args.chart}")
    return 0
