# SPDX-License-Identifier: GPL-2.0-or-later
"""The measures that are taken on both our device and Soft-RoCE."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from rxe_flush.progress import say
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import SOFT_ROCE

from . import workloads
from .results import Row, Series, interleave
from .workloads import Perftest, Style

PEER = "Soft-RoCE"


@dataclass(frozen=True)
class Measure:
    names: Sequence[str]  # one for each value of a run
    unit: str
    run: Callable[[Cluster, Style], Sequence[float]]
    styles: Sequence[Style] = tuple(Style)
    lower_is_better: bool = False
    our_style: Style = Style.POLLING  # as programs do by default


def perftest(tool: str, size: int, iterations: tuple[int, int],
             columns: Sequence[int], scale: float = 1, options: str = "",
             client: int = 1) -> Callable[[Cluster, Style], list[float]]:
    """Run for a second or two, which takes the peer fewer iterations."""
    def run(cluster: Cluster, style: Style) -> list[float]:
        count = iterations[SOFT_ROCE in cluster.config.nics]
        line = Perftest(tool, size, count, options).run(
            cluster[0], cluster[client], style)
        return [line[column] * scale for column in columns]

    return run


def _bandwidth(verb: str) -> Measure:
    return Measure([f"{verb} bandwidth, 64 KiB"], "MiB/s", perftest(
        f"ib_{verb.lower()}_bw", 65536, (100000, 700),
        [workloads.MIB_PER_SECOND]), _styles(verb))


def _latency(verb: str) -> Measure:
    return Measure(
        [f"{verb} latency, 64 B", f"{verb} latency, 99th percentile"],
        "\u00b5s", perftest(f"ib_{verb.lower()}_lat", 64, (20000, 1000),
                            [workloads.TYPICAL, workloads.PERCENTILE_99]),
        _styles(verb), lower_is_better=True)


def _styles(verb: str) -> list[Style]:
    """perftest has no events for WRITE."""
    return [style for style in Style
            if verb != "WRITE" or style is not Style.EVENTS]


def _commit(cluster: Cluster, style: Style) -> list[float]:
    return [workloads.commit(cluster[0], cluster[1], 1, style)]


MEASURES = [
    *map(_bandwidth, ("WRITE", "READ", "SEND")),
    *map(_latency, ("WRITE", "SEND", "READ")),
    Measure(["WRITE message rate, 64 B"], "a second", perftest(
        "ib_write_bw", 64, (300000, 12000),
        [workloads.MILLION_PER_SECOND], 1e6), _styles("WRITE")),
    Measure(["Durable commit, tmpfs"], "a second", _commit),
]


def _best_styles(measure: Measure, peer: Cluster) -> list[Style]:
    """Return one for each value of a run."""
    if len(measure.styles) == 1:
        return [*measure.styles] * len(measure.names)
    best = min if measure.lower_is_better else max
    runs = [measure.run(peer, style) for style in measure.styles]
    return [measure.styles[values.index(best(values))]
            for values in zip(*runs)]


def _sample(measure: Measure, cluster: Cluster, style: Style,
            series: Sequence[Series | None]) -> None:
    for one, value in zip(series, measure.run(cluster, style)):
        if one:
            one.samples.append(value)


def rows(measures: Sequence[Measure], ours: Cluster, peer: Cluster,
         repeats: int) -> Iterator[Row]:
    """The peer waits in the style that suits it."""
    for measure in measures:
        say(f"measuring {measure.names[0]}")
        styles = _best_styles(measure, peer)
        found = [Row(name, measure.unit, Series(measure.our_style.value),
                     Series(f"{PEER}, {style.value}"), measure.lower_is_better)
                 for name, style in zip(measure.names, styles)]
        interleave(
            repeats,
            partial(_sample, measure, ours, measure.our_style,
                    [row.ours for row in found]),
            *(partial(_sample, measure, peer, style,
                      [row.other if its is style else None
                       for row, its in zip(found, styles)])
              for style in dict.fromkeys(styles)))
        yield from found
