# SPDX-License-Identifier: GPL-2.0-or-later
"""What --sanitize and --trace cost, and the NIC's thread."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from rxe_flush.progress import say
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import MIB, RXE_FLUSH, SANITIZE, Config, DeviceOption

from ..soak.memory import qemu_kib
from .results import Row, sample
from .workloads import MIB_PER_SECOND, MILLION_PER_SECOND, TYPICAL, Perftest

_Measure = tuple[str, Callable[[Cluster], float]]


def _perftest(unit: str, test: Perftest, column: int) -> _Measure:
    return unit, lambda pair: test.run(pair[0], pair[1])[column]


def _rate(tool: str, options: str = "") -> _Measure:
    return _perftest("million a second", Perftest(tool, 64, 100000, options),
                     MILLION_PER_SECOND)


def _sender_mib(pair: Cluster) -> float:
    """Return QEMU's own memory, and the record's."""
    Perftest("ib_write_bw", 64, 1000000).run(pair[0], pair[1])
    record = pair[1].machine.record
    return (qemu_kib(Path(f"/proc/{pair[1].qemu.pid}/smaps").read_text())
            / 1024 + (record.stat().st_blocks * 512 / MIB if record else 0))


_LATENCY = _perftest("\u00b5s", Perftest("ib_send_lat", 64, 6000), TYPICAL)
_SANITIZED = {
    **{f"Sanitized {verb} bandwidth, 64 KiB": _perftest(
        "MiB/s", Perftest(f"ib_{verb.lower()}_bw", 65536, 30000),
        MIB_PER_SECOND) for verb in ("WRITE", "READ", "SEND")},
    "Sanitized SEND latency, 64 B": _LATENCY,
    "Sanitized WRITE message rate, 64 B": _rate("ib_write_bw"),
}
_TRACED = {
    "Traced WRITE message rate, 64 B": _rate("ib_write_bw"),
    "Traced SEND message rate, 64 B, all signalled":
        _rate("ib_send_bw", "--cq-mod 1"),
    "Traced SEND latency, 64 B": _LATENCY,
    "Traced node's memory, after millions of messages": ("MiB", _sender_mib),
}
_THREADED = {
    "Threaded WRITE bandwidth, 64 KiB": _perftest(
        "MiB/s", Perftest("ib_write_bw", 65536, 50000), MIB_PER_SECOND),
    "Threaded WRITE message rate, 64 B": _rate("ib_write_bw"),
    "Threaded SEND latency, 64 B": _LATENCY,
}
MEASURES = _SANITIZED | _TRACED | _THREADED


def rows(names: Sequence[str], base: Config, repeats: int) -> Iterator[Row]:
    plain = dataclasses.replace(base, nics=(RXE_FLUSH,) * 2, pmem_size=None)
    for option, measures, config in (
            ("--sanitize", _SANITIZED, dataclasses.replace(
                plain, device_options=(DeviceOption(SANITIZE, "on"),))),
            ("--trace", _TRACED,
             dataclasses.replace(plain, keeps_record=True)),
            ("thread=on", _THREADED, dataclasses.replace(
                plain, device_options=(DeviceOption("thread", "on"),)))):
        if not (chosen := [name for name in names if name in measures]):
            continue
        with Cluster(plain) as off, Cluster(config) as on:
            for name in chosen:
                say(f"measuring {name}")
                unit, measure = measures[name]
                changed, plain_run = sample(
                    repeats, (option, partial(measure, on)),
                    ("without", partial(measure, off)))
                yield Row(name, unit, changed, plain_run,
                          "latency" in name or "memory" in name)
