# SPDX-License-Identifier: GPL-2.0-or-later
"""Save a VM under traffic, and have the QEMU in argv[1] carry on with it.

This runs on an earlier release's launcher and tests, and so may use only what
all of them have.
"""

import dataclasses
import sys
import tempfile
import unittest
from pathlib import Path

from guest import trouble
from guest.trouble import until
from rxe_flush.vm.node import Node


def get(node, name):
    return node.qmp("qom-get", path="/machine/peripheral/rxf0", property=name)


def states(node):
    return {qp["qp"]: qp["state"] for qp in get(node, "qps")}


def stop_with_requests_in_flight(node):
    node.qmp("stop")
    if any(qp["in-flight"] for qp in get(node, "qps")):
        return True
    node.qmp("cont")
    return False


def has_migrated(node):
    info = node.qmp("query-migrate")
    assert info.get("status") != "failed", info
    return info.get("status") == "completed"


class Saved(trouble.TroubleTest):
    config = dataclasses.replace(
        trouble.SMALL_TRIO, nics=trouble.SMALL_TRIO.nics[:1], accel="tcg",
        **{"warm": False} if hasattr(trouble.SMALL_TRIO, "warm") else {})

    def load(self, old, folder, uri):
        built = dataclasses.replace(old.machine.artifacts,
                                    emulator=Path(sys.argv[1]))
        new = Node(dataclasses.replace(old.machine, artifacts=built), None,
                   folder)
        new.env = old.env
        self.addClassCleanup(new.kill)
        new.launch(["-S", "-incoming", "defer"])
        self.addCleanup(lambda: sys.stderr.write(new.qemu_log.read_text()))
        new.agent.take_over(old.agent)
        old.kill()
        new.qmp("migrate-incoming", uri=uri)
        until(lambda: has_migrated(new))
        new.stage = "running"
        self.nodes[0] = new
        return new

    def test(self):
        old, = self.nodes
        # The harness checks the new node after the test's own clean-ups.
        folder = Path(self.enterClassContext(tempfile.TemporaryDirectory()))
        uri = f"file:{folder}/state"
        traffic = self.start_traffic(old, [old], "--timeout=14", pmem=True)
        traffic.wait_for_progress()
        until(lambda: stop_with_requests_in_flight(old))
        saved = states(old)
        old.qmp("migrate", uri=uri)
        until(lambda: has_migrated(old))

        new = self.load(old, folder, uri)
        self.assertEqual(states(new), saved)
        new.qmp("cont")
        for _ in range(3):
            traffic.wait_for_progress()
        traffic.finish()
        # The old driver also makes new objects.
        self.start_traffic(new, [new], "--batches=3", pmem=True).wait()
        new.check()
        print("carried on")


unittest.main(argv=sys.argv[:1])
