# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU's own snapshots, of both sides of open connections."""

import dataclasses

from . import trouble
from .harness import PAIR
from .trouble import until


def run_job(node, command, **arguments):
    node.qmp(command, **{"job-id": "job"}, **arguments)
    until(lambda: node.qmp("query-jobs")[0]["status"] == "concluded")
    if error := node.qmp("query-jobs")[0].get("error"):
        raise AssertionError(f"{command}: {error}")
    node.qmp("job-dismiss", id="job")


def snapshot(node, action):
    run_job(node, f"snapshot-{action}", tag="moment", vmstate="state",
            devices=["state"])


class Snapshot(trouble.TroubleTest):
    config = dataclasses.replace(trouble.SMALL_TRIO, nics=PAIR.nics)

    def add_state_disk(self, node):
        path = self.cluster.folder / f"{node.name}.qcow2"
        path.touch()
        # QEMU keeps it open, and the logs' folder outlasts the test.
        self.addCleanup(path.unlink)
        node.qmp("blockdev-add", driver="file", filename=str(path),
                 **{"node-name": "file"})
        run_job(node, "blockdev-create",
                options={"driver": "qcow2", "file": "file", "size": 0})
        node.qmp("blockdev-add", driver="qcow2", file="file",
                 **{"node-name": "state"})

    def while_paused(self, nodes, action):
        """Return the nodes' QPs as they are afterwards."""
        for node in nodes:
            node.qmp("stop")
        for node in nodes:
            snapshot(node, action)
        qps = [sorted(node.get("qps"), key=lambda qp: qp["qp"])
               for node in nodes]
        for node in nodes:
            node.qmp("cont")
        return qps

    def test_both_sides_go_back_and_carry_on(self):
        self.discard_guests()
        server, client = pair = self.nodes
        for node in pair:
            self.add_state_disk(node)
        traffic = self.start_traffic(server, [client], pmem=True)
        traffic.wait_for_progress()
        saved = self.while_paused(pair, "save")
        for _ in range(10):
            traffic.wait_for_progress()
        self.assertEqual(self.while_paused(pair, "load"), saved)
        traffic.wait_for_progress()
        traffic.finish()
