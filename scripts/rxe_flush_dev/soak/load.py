# SPDX-License-Identifier: GPL-2.0-or-later
"""Rounds of verified traffic, faults and connections between two guests."""

import collections
import random
import re
import signal
import time

from rxe_flush.errors import Error
from rxe_flush.paths import ROOT
from rxe_flush.vm.agent import DEFAULT_TIMEOUT, Job
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import FAULT_PREFIX
from rxe_flush.vm.node import Node

_SOURCES = ("traffic.c", "traffic-client.c", "traffic-server.c", "traffic.h",
            "lib.c", "lib.h")
_OBJECTS = ("qps", "cqs", "srqs", "mrs", "mws", "ahs", "pages")
_COUNTED = ("tx_packets", "injected_faults", "retransmissions",
            "duplicate_requests", "icrc_errors", "persistent_flushes")
_CM_CONNECTIONS = 32

_LOSSES = {"drop": ("0", "1%", "3%"), "corrupt": ("0", "1%"),
           "reorder": ("0", "1%", "5%"), "rnr": ("0", "5%")}
_NUISANCES = {"duplicate": ("0", "1%", "5%"), "delay": ("0ms", "0ms", "1ms"),
              "persist-delay": ("0ms", "2ms")}


def _set(node: Node, fault: str, value: object) -> None:
    node.set(FAULT_PREFIX + fault, value)


def _counters(node: Node, names: tuple[str, ...]) -> dict[str, int]:
    values = node.get("counters")
    return {name: values[name] for name in names}


def _qps(node: Node) -> set[int]:
    return {qp["qp"] for qp in node.get("qps") if qp["type"] == "RC"}


class Load:
    """One connection lasts throughout, and each round adds short ones."""

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.totals: collections.Counter[str] = collections.Counter()
        self._nodes = cluster.nodes
        self._random = random.Random(seed)
        self._at_rest = [_counters(node, _OBJECTS) for node in cluster]
        cluster.install("traffic", [ROOT / "tests/guest/verbs" / name
                                    for name in _SOURCES])
        self._lasting = self._start(cluster[0], cluster[1], 18600, qps=4,
                                    pmem=True)

    def run_round(self) -> None:
        server, client = self._random.sample(self._nodes, 2)
        self._choose_faults()
        self._verified_traffic(server, client)
        self._broken_traffic(server, client)
        # ucmatose retries no RNR, and leaves before its last ACK has arrived.
        for node in self._nodes:
            for fault in _LOSSES:
                _set(node, fault, "0")
        self._cm_connections(server, client)
        for job in self._lasting:
            if not job.running:
                raise Error(f"{job.title} ended early:\n{job.output}")
        self.totals["rounds"] += 1

    def finish(self) -> None:
        self._lasting[1].signal(signal.SIGTERM)
        self._collect(*self._lasting)
        deadline = time.monotonic() + DEFAULT_TIMEOUT
        for node, before in zip(self._nodes, self._at_rest):
            while (after := _counters(node, _OBJECTS)) != before:
                if time.monotonic() > deadline:
                    raise Error(f"{node.name}'s device began with {before}, "
                                f"and ended with {after}")
                time.sleep(0.1)
            self.totals.update(_counters(node, _COUNTED))

    def _choose_faults(self) -> None:
        for node in self._nodes:
            _set(node, "seed", str(self._random.getrandbits(32)))
            for fault, values in (_LOSSES | _NUISANCES).items():
                _set(node, fault, self._random.choice(values))

    def _start(self, server: Node, client: Node, port: int, *options: str,
               qps: int, pmem: bool = False) -> tuple[Job, Job]:
        program = ["traffic", f"--port={port}"]
        serving = server.start(program + ["--pmem=/dev/dax0.0"] * pmem)
        serving.wait_for_output("ready")
        job = client.start([
            *program, f"--qps={qps}", "--timeout=12", *options,
            f"--seed={self._random.getrandbits(32)}",
            f"--mtu={self._random.choice((256, 1024, 4096))}", server.name])
        job.wait_for_output("running")
        self.totals["connections"] += qps
        return serving, job

    def _collect(self, server: Job, client: Job) -> None:
        counts = re.findall(r"=(\d+)", client.wait().stdout)
        server.wait()
        self.totals["verified_requests"] += sum(map(int, counts))

    def _verified_traffic(self, server: Node, client: Node) -> None:
        jobs = self._start(server, client, 18601, "--batches=5",
                           qps=self._random.randint(1, 16))
        flapping = self._random.choice(self._nodes)
        _set(flapping, "link-down", True)
        _set(flapping, "link-down", False)
        self._collect(*jobs)

    def _broken_traffic(self, server: Node, client: Node) -> None:
        """Kill either program, or a QP, with requests in flight."""
        others = _qps(client)
        jobs = self._start(server, client, 18602, qps=8)
        if self._random.randrange(3):
            self._random.choice(jobs).signal(signal.SIGKILL)
        else:
            _set(client, "fatal-qp", min(_qps(client) - others))
        for job in jobs:
            job.wait(check=False)
        self.totals["broken_runs"] += 1

    def _cm_connections(self, server: Node, client: Node) -> None:
        command = f"ucmatose -c {_CM_CONNECTIONS} -C 2"
        serving = server.start(command)
        server.run("until rdma resource show cm_id | grep -q LISTEN; "
                   "do sleep 0.02; done")
        client.run(f"{command} -s {server.name}")
        serving.wait()
        self.totals["connections"] += _CM_CONNECTIONS
