# SPDX-License-Identifier: GPL-2.0-or-later
"""Other people's suites, from the start of their guests to the end."""

import dataclasses
import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from rxe_flush.paths import ROOT
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import RXE_FLUSH, SOFT_ROCE, Config

from .. import storage
from . import features
from .results import Row, Series, compare
from .versus import PEER

_TIMEOUT = 3600
_RUNNER = ROOT / "tests/guest/rdma-core-runner.py"

_Outcomes = dict[str, dict[str, Any]]


def _seconds(config: Config, job: Callable[[Cluster], object]) -> float:
    start = time.monotonic()
    with Cluster(config) as cluster:
        job(cluster)
        cluster.check()
    return time.monotonic() - start


def _guests(base: Config, *nics: str, **settings: Any) -> Config:
    """Describe them, and build and save whatever their first start would."""
    config = dataclasses.replace(base, nics=nics, pmem_size=None, **settings)
    _seconds(config, Cluster.check)
    return config


def _verify_disk(pair: Cluster) -> None:
    with features.nvme(pair) as path:
        pair[1].run(
            f"fio --name=disk --filename={path} --direct=1 --ioengine=libaio "
            "--rw=randwrite --bs=128k --iodepth=8 --loops=16 --verify=crc32c "
            "--verify_state_save=0", timeout=_TIMEOUT)


def _nvme(base: Config, repeats: int) -> Iterator[Row]:
    ours, theirs = (partial(_seconds, _guests(base, nic, nic,
                                              packages=storage.PACKAGES),
                            _verify_disk) for nic in (RXE_FLUSH, SOFT_ROCE))
    yield compare("Suite: NVMe, 256 MiB written and verified", "s", repeats,
                  ours, PEER, theirs, lower_is_better=True)


def _hpcc(base: Config, repeats: int) -> Iterator[Row]:
    """It fails on Soft-RoCE."""
    config = _guests(base, RXE_FLUSH, RXE_FLUSH, packages=("hpcc",),
                     share=ROOT / "examples/suites")

    def over(library: str) -> float:
        return _seconds(config, lambda pair: pair[0].run(
            ["./mpi.sh", library], timeout=_TIMEOUT))

    yield compare("Suite: HPC Challenge, on UCX", "s", repeats,
                  partial(over, "ucx"), "on libfabric",
                  partial(over, "libfabric"), lower_is_better=True)


def _run_tests(config: Config) -> tuple[float, _Outcomes]:
    outcomes: _Outcomes = {}

    def job(cluster: Cluster) -> None:
        node, = cluster
        outcomes.update(json.loads(node.run(
            ["python3", "-c", _RUNNER.read_text(), "--dev", node.device,
             "--gid", str(node.gid_index)], cwd="/tmp",
            timeout=_TIMEOUT).stdout))

    return _seconds(config, job), outcomes


def _rdma_core(base: Config, repeats: int) -> Iterator[Row]:
    """The time of a test that does not pass on both is left out."""
    configs = [_guests(base, nic) for nic in (RXE_FLUSH, SOFT_ROCE)]
    runs = [[_run_tests(config) for config in configs] for _ in range(repeats)]
    left_out = {name for pair in runs for _, outcomes in pair
                for name, it in outcomes.items()
                if it["problems"] or it["skips"]}
    ours, theirs = ([seconds - sum(outcomes[name]["seconds"]
                                   for name in left_out)
                     for seconds, outcomes in side] for side in zip(*runs))
    yield Row(f"Suite: rdma-core, {len(runs[0][0][1]) - len(left_out)} tests",
              "s", Series("", ours), Series(PEER, theirs), True)


MEASURES: dict[str, Callable[[Config, int], Iterator[Row]]] = {
    "Suite: NVMe": _nvme,
    "Suite: HPC Challenge": _hpcc,
    "Suite: rdma-core": _rdma_core,
}
