# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs inside the KVM host: two guests, and each case that is named on stdin.

A case prints what it has measured, and raises an exception if it fails.
"""

import collections
import dataclasses
import re
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from rxe_flush import api
from rxe_flush.vm.node import Node

_TIMEOUT = 600
_SET_UP = 40  # accesses for TCP and the launcher, by which runs may differ
_STATISTICS = Path("/sys/kernel/debug/kvm")
_COUNTS = {"all": "exits", "to QEMU": "mmio_exits",
           "host interrupts": "irq_exits"}
# KVM has no counter of the accesses that it completes itself.
_ACCESSES = Path("/sys/kernel/debug/tracing/events/kvm/kvm_mmio")
# One case of tests/guest/verbs for each feature.
_VERBS = """
    completions_describe_their_requests atomics_return_the_old_value
    uc_drops_what_it_cannot_take_and_goes_on
    ud_receive_has_the_header_and_can_be_answered
    late_receive_gets_the_message_once type2_window_serves_only_its_qp
    explicit_region_takes_every_rc_operation xrc_has_every_rc_operation
    dmabuf_region_is_its_range_of_the_buffer
    device_memory_is_reached_by_copies_and_by_requests
    rereg_moves_a_region_and_keeps_its_key
    timestamp_is_when_the_request_completed
    receive_posted_in_error_is_flushed_at_once
    doorbells_ring_only_their_own_context
    rule4_rdma_cm_connection_is_flushable pmem_region_of_odd_size_and_place
""".split()


def _exits(node):
    folder, = _STATISTICS.glob(f"{node.qemu.pid}-*")
    counts = collections.Counter({name: int((folder / file).read_text())
                                  for name, file in _COUNTS.items()})
    cpu, = node.qmp("query-cpus-fast")
    counts["device"] = sum(map(int, re.findall(
        rf"common_pid: +{cpu['thread-id']} }} hitcount: +(\d+)",
        (_ACCESSES / "hist").read_text())))
    return counts


def _both(cluster, command, **options):
    job = cluster[0].serve(command, **options)
    output = cluster[1].run(f"{command} node0", timeout=_TIMEOUT,
                            **options).stdout
    job.wait(_TIMEOUT)
    return output


def _exits_for_each(cluster, tool, count, most, **options):
    """Count the client's exits, beyond those of a run with few requests."""
    def run(requests):
        before = _exits(cluster[1])
        _both(cluster, f"{tool} -F -s 64 -n {requests}", **options)
        return _exits(cluster[1]) - before

    few = 200
    run(few)  # The first use of a page is an exit too.
    short, long = run(few), run(few + count)
    each = {name: (long[name] - short[name]) / count for name in long}
    print(f"{tool}, exits for each request:",
          ", ".join(f"{name} {value:.4f}" for name, value in each.items()))
    # The rest follow the clock, and so the speed of the emulated host.
    assert short["device"] and each["device"] <= most + _SET_UP / count, each
    assert each["to QEMU"] <= 0.05, each


def stream(cluster):
    _exits_for_each(cluster, "ib_write_bw", 100_000, 0.05)


def stock_stream(cluster):
    _exits_for_each(cluster, "ib_write_bw", 100_000, 0.05,
                    env={"RXF_PROVIDER": "stock"})


def ping_pong(cluster):
    _exits_for_each(cluster, "ib_write_lat", 2000, 1)


def verbs(cluster):
    output = cluster[0].run(["/share/cases", *_VERBS], timeout=_TIMEOUT).stdout
    assert re.findall(r"(?m)^== (\w+) passed", output) == _VERBS, output


def interrupts(cluster):
    """Linux masks a vector while it changes the message."""
    node = cluster[1]
    node.qmp("trace-event-set-state", name="rxf_irqfd", enable=True)
    for _ in range(2):
        before = node.qemu_log.read_text().count("vector 1")
        _both(cluster, "ibv_rc_pingpong -g $RXF_GID -n 50 -c --events")
        assert node.qemu_log.read_text().count("vector 1") > before
        node.run("for irq in $(grep rxe_flush /proc/interrupts | cut -d: -f1);"
                 "do echo 1 > /proc/irq/$irq/smp_affinity; done")
    node.qmp("trace-event-set-state", name="rxf_irqfd", enable=False)


class _Traffic:
    """Verified requests of every kind, with FLUSHes to pmem."""

    def __init__(self, server, client):
        self.server = server.serve("/share/traffic --pmem=/dev/dax0.0",
                                   ready="ready")
        self.client = client.start(["/share/traffic", server.name])
        self.client.wait_for_output("running", _TIMEOUT)

    def go_on(self):
        more = self.client.output.count("progress") + 1
        self.client.signal(signal.SIGUSR1)
        self.client.wait_for_output(rf"(progress \d+\n){{{more}}}", _TIMEOUT)

    def finish(self):
        self.go_on()
        self.client.signal()
        self.client.wait(_TIMEOUT)
        self.server.wait(_TIMEOUT)


def faults(cluster):
    traffic = _Traffic(*cluster)
    before = cluster[1].counters()["retransmissions"]
    cluster[1].fault(drop="2%", rate="1Gbit")
    while cluster[1].counters()["retransmissions"] == before:
        traffic.go_on()
    cluster[1].clear_faults()
    traffic.finish()
    assert cluster[0].counters()["persistent_flushes"]


def stop(cluster):
    traffic = _Traffic(*cluster)
    for node in [*cluster] * 3:
        node.qmp("stop")
        node.qmp("cont")
        traffic.go_on()
    traffic.finish()


def reset(cluster):
    node = cluster[1]
    node.run(f"echo 1 > /sys/class/infiniband/{node.device}/device/reset; "
             "until rdma link | grep -q ACTIVE && "
             "ibv_devinfo -v | grep -q ::ffff:; do sleep 0.2; done",
             timeout=_TIMEOUT)
    _Traffic(*cluster).finish()


def migration(cluster):
    """Node 0 moves to node 1's port and pmem, with traffic to itself."""
    source, vacant = cluster
    vacant.kill()
    traffic = _Traffic(source, source)
    folder = Path(tempfile.mkdtemp())
    node = Node(dataclasses.replace(source.machine, pmem=vacant.machine.pmem),
                vacant.cable, folder)
    node.env = source.env
    node.launch(["-incoming", "defer"])
    node.agent.take_over(source.agent)
    node.qmp("migrate-incoming", uri=f"unix:{folder}/stream")
    source.qmp("migrate-set-parameters", **{"max-bandwidth": 1 << 32,
                                            "downtime-limit": 2000})
    source.qmp("migrate", uri=f"unix:{folder}/stream")
    while (states := {it.qmp("query-migrate").get("status")
                      for it in (source, node)}) != {"completed"}:
        assert "failed" not in states
        time.sleep(0.5)
    node.stage = "running"
    cluster.nodes[0] = node
    source.kill()
    traffic.finish()


def main():
    options = ["--accel=kvm", "--memory=384M", "--pmem-size=32M",
               "--device-option=min-timeout-ms=60000", *sys.argv[1:]]
    (_ACCESSES / "trigger").write_text("hist:keys=common_pid")
    with api.cluster(2, share="/share", pmem="/tmp/pmem",
                     options=options) as cluster:
        for name in map(str.strip, sys.stdin):
            try:
                globals()[name](cluster)
                cluster.check()
            except Exception:
                traceback.print_exc(file=sys.stdout)
                cluster.end_jobs()
                print(f"== case {name} failed", flush=True)
            else:
                print(f"== case {name} passed", flush=True)


if __name__ == "__main__":
    main()
