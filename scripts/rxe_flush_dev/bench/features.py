# SPDX-License-Identifier: GPL-2.0-or-later
"""Every other feature, beside Soft-RoCE. None may be slower."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from functools import partial

from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.node import Node

from .. import storage
from . import workloads
from .versus import Measure, perftest
from .workloads import MIB_PER_SECOND, MILLION_PER_SECOND, TYPICAL, Style

_POLLING = [Style.POLLING]
_NO_EVENTS = [Style.POLLING, Style.NICE]
_MICROSECONDS = "\u00b5s"


def _bandwidth(name: str, tool: str, size: int, iterations: tuple[int, int],
               options: str) -> Measure:
    return Measure([name], "MiB/s", perftest(
        tool, size, iterations, [MIB_PER_SECOND], options=options), _NO_EVENTS)


def _latency(name: str, tool: str, size: int, options: str = "") -> Measure:
    return Measure([name], _MICROSECONDS, perftest(
        tool, size, (10000, 500), [TYPICAL], options=options),
        lower_is_better=True)


def _rate(name: str, what: str) -> Measure:
    return Measure([name], "a second", lambda pair, style: [
        workloads.rate(pair[0], pair[1], what, style)], _NO_EVENTS)


def _script(pair: Cluster, node: Node, text: str) -> None:
    node.run(["sh", "-ec", text], env={"ADDRESS": pair[0].address})


@contextlib.contextmanager
def nvme(pair: Cluster) -> Iterator[str]:
    _script(pair, pair[0], storage.NVME_TARGET_UP)
    _script(pair, pair[1], storage.NVME_CONNECT)
    yield "/dev/nvme0n1"
    pair[1].run("nvme disconnect --nqn disk")
    _script(pair, pair[0], storage.NVME_TARGET_DOWN)


@contextlib.contextmanager
def _nfs(pair: Cluster) -> Iterator[str]:
    _script(pair, pair[0], storage.NFS_EXPORT)
    daemon = pair[0].start(f"exec {storage.NFS_DAEMON}")
    _script(pair, pair[0], storage.NFS_START)
    pair[1].run(storage.NFS_MOUNT)
    yield "/mnt/file"
    pair[1].run("umount /mnt")
    daemon.signal()
    daemon.wait(check=False)
    _script(pair, pair[0], storage.NFS_STOP)


def _fio(serve: Callable[[Cluster], contextlib.AbstractContextManager[str]],
         pair: Cluster, _: Style) -> list[float]:
    """Both jobs read and write alike."""
    with serve(pair) as path:
        output = pair[1].run(
            f"fio --filename={path} --size={storage.SIZE} --direct=1 "
            "--ioengine=libaio --rw=randrw --runtime=1 --time_based "
            "--output-format=json --stonewall --name=large --bs=256k "
            "--iodepth=8 --name=small --bs=4k").stdout
    large, small = (job["read"]["iops"] + job["write"]["iops"]
                    for job in json.loads(output)["jobs"])
    return [large / 4, small]


def _tcp(test: str, scale: float, pair: Cluster, _: Style) -> list[float]:
    server = pair[0].serve("exec qperf")
    output = pair[1].run(f"qperf node0 -t 1 -uu -e 9 {test} quit").stdout
    server.wait()
    return [float(re.findall(r"= +([\d.]+)", output)[0]) * scale]


MEASURES = [
    Measure(["Polling client and server in one guest, an exchange"],
            _MICROSECONDS, perftest("ib_send_lat", 64, (5000, 100), [TYPICAL],
                                    2, client=0), _NO_EVENTS, True),
    _latency("UD latency, 64 B", "ib_send_lat", 64, "-c UD"),
    _latency("UD latency, 4 KiB", "ib_send_lat", 4096, "-c UD"),
    _bandwidth("UC bandwidth, 64 KiB", "ib_write_bw", 65536, (30000, 500),
               "-c UC"),
    _latency("Atomic latency", "ib_atomic_lat", 8),
    Measure(["Atomic rate"], "a second", perftest(
        "ib_atomic_bw", 8, (100000, 4000), [MILLION_PER_SECOND], 1e6)),
    _bandwidth("SRQ bandwidth, 4 KiB", "ib_send_bw", 4096, (100000, 4000),
               "--use-srq"),
    _bandwidth("Path MTU of 256, 64 KiB", "ib_write_bw", 65536, (10000, 60),
               "-m 256"),
    _bandwidth("Both ways, 8 MiB", "ib_write_bw", 8 << 20, (300, 5),
               "-b -t 4"),
    Measure(["SEND latency with completion events"], _MICROSECONDS, perftest(
        "ib_send_lat", 64, (5000, 1000), [TYPICAL]), [Style.EVENTS], True,
        Style.EVENTS),
    _rate("WRITEs of 16 SGEs", "sges"),
    _rate("Windows bound and invalidated", "windows"),
    _rate("Connections by rdma_cm", "connect"),
    _rate("Registrations of 1 MiB", "register"),
    *(Measure([f"{name}, 256 KiB, MiB", f"{name}, 4 KiB, one at a time"],
              "a second", partial(_fio, serve), _POLLING)
      for name, serve in (("NVMe", nvme), ("NFS", _nfs))),
    Measure(["TCP bandwidth"], "MiB/s", partial(_tcp, "tcp_bw", 2 ** -20),
            _POLLING),
    Measure(["TCP latency"], _MICROSECONDS, partial(_tcp, "tcp_lat", 1e-3),
            _POLLING, True),
]

# For guests with two CPUs each
SEVERAL_CPUS = [
    _bandwidth("Two CPUs, WRITE bandwidth", "ib_write_bw", 65536,
               (100000, 700), ""),
    _latency("Two CPUs, SEND latency", "ib_send_lat", 64),
]
