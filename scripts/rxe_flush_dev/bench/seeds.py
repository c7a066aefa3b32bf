# SPDX-License-Identifier: GPL-2.0-or-later
"""What a seeded run costs the host, and how fast `explore` tries seeds."""

import dataclasses
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial

from rxe_flush.paths import ROOT
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import RXE_FLUSH, Config

from . import results
from .results import Row

# Each odd node is the client of the one before it.
_PAIRS = """
if [ $((RXF_NODE % 2)) = 0 ]; then "$@"; else
until "$@" node$((RXF_NODE - 1)); do sleep 0.01; done; fi
"""
_WORK = {
    "computing": "head -c 8M $(gcc -print-prog-name=cc1) | gzip > /dev/null",
    "a ping-pong": f"set -- ibv_rc_pingpong -g $RXF_GID -n 20000; {_PAIRS}",
    "a stream": "set -- ib_write_bw -F --noPeak -x $RXF_GID -n 20000; "
                + _PAIRS}
_SHORT_TEST = f"set -- ibv_rc_pingpong -g $RXF_GID -n 100; {_PAIRS}"
_SEEDS = 40


def _seconds(cluster: Cluster, command: str) -> float:
    start = time.monotonic()
    for job in [node.start(command) for node in cluster]:
        job.wait(600)
    return time.monotonic() - start


def _busy(nodes: int, repeats: int) -> Iterator[Row]:
    config = Config(nics=(RXE_FLUSH,) * nodes, accel="tcg", warm=True)
    with (Cluster(dataclasses.replace(config, seed=1)) as seeded,
          Cluster(config) as plain):
        for name, command in _WORK.items():
            row = results.compare(
                f"Seeds: {nodes} nodes, {name}", "s of the host's", repeats,
                partial(_seconds, seeded, command), "no seed",
                partial(_seconds, plain, command))
            yield dataclasses.replace(row, lower_is_better=True)


def _seeds_a_second(jobs: int) -> float:
    said = subprocess.run(
        [ROOT / "rxe-flush", "explore", "--nodes=2", f"--runs={_SEEDS}",
         f"--jobs={jobs}", "--", "sh", "-c", _SHORT_TEST],
        capture_output=True, text=True, check=True).stderr
    return float(re.findall(r"([\d.]+) seeds a second", said)[0])


def _exploring(repeats: int) -> Iterator[Row]:
    yield results.compare(
        "Seeds: exploring a short test", "a second", repeats,
        partial(_seeds_a_second, len(os.sched_getaffinity(0))), "one core",
        partial(_seeds_a_second, 1))


MEASURES: dict[str, Callable[[int], Iterator[Row]]] = {
    "Seeds: 2 busy nodes": partial(_busy, 2),
    "Seeds: 8 busy nodes": partial(_busy, 8),
    "Seeds: exploring": _exploring}
