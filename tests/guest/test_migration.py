# SPDX-License-Identifier: GPL-2.0-or-later
"""Live migration, with a peer that stays put."""

import dataclasses
import tempfile
from pathlib import Path

from rxe_flush.vm.config import GIB
from rxe_flush.vm.node import Node

from . import trouble
from .trouble import until

PAGE = 4096


def is_complete(node):
    info = node.qmp("query-migrate")
    if info.get("status") == "failed":
        raise AssertionError(f"migration failed: {info}")
    return info.get("status") == "completed"


class Migration(trouble.TroubleTest):
    """Node 0 moves between its own port and pmem file, and node 2's."""

    config = trouble.SMALL_TRIO

    def setUp(self):
        super().setUp()
        self.node, self.peer, self.vacant = self.nodes
        self.vacant.kill()

    def start_destination(self):
        folder = Path(tempfile.mkdtemp(dir=self.cluster.folder))
        node = Node(dataclasses.replace(self.node.machine,
                                        pmem=self.vacant.machine.pmem),
                    self.vacant.cable, folder)
        node.env = self.node.env
        self.addCleanup(node.kill)
        node.launch(["-incoming", "defer"])
        node.agent.take_over(self.node.agent)
        return node

    def migrate(self):
        """Return the source, which is stopped, and is to be killed."""
        source, destination = self.node, self.start_destination()
        sockets = self.enterContext(tempfile.TemporaryDirectory())
        uri = f"unix:{sockets}/stream"
        destination.qmp("migrate-incoming", uri=uri)
        source.qmp("migrate-set-parameters", **{"max-bandwidth": 10 * GIB})
        source.qmp("migrate", uri=uri)
        until(lambda: is_complete(source) and is_complete(destination))
        source.check()
        destination.stage = "running"
        self.node = self.nodes[0] = destination
        self.vacant = source
        return source

    def test_ten_times_during_verified_traffic(self):
        both_ways = [self.start_traffic(self.node, [self.peer], pmem=True),
                     self.start_traffic(self.peer, [self.node], seed=2,
                                        on_demand=True)]

        def move():
            """Return whether that caught requests in flight."""
            source = self.migrate()
            caught = any(qp["in-flight"] for qp in source.get("qps"))
            source.kill()
            for traffic in both_ways:
                traffic.wait_for_progress()
            return caught

        if not any([move() for _ in range(10)]):
            until(move)
        for traffic in both_ways:
            traffic.finish()

    def test_newer_verbs_carry_on(self):
        job = self.start_part(self.node, "newer_verbs")
        for step in (1, 2):
            self.migrate().kill()
            self.proceed(job, step)
        self.proceed(job)

    def test_power_failure_loses_the_same_bytes_as_before(self):
        # Earlier tests in these guests have left unflushed writes.
        self.node.set("power-fail", True)
        self.node.qmp("cont")
        self.start_part(self.node, "unflushed_page", "passed").wait()
        source, outcomes = self.migrate(), []
        source.qmp("cont")
        for node in (source, self.node):
            node.set("power-fail", True)
            report = node.get("power-fail-report")
            with node.machine.pmem.path.open("rb") as pmem:
                pmem.seek(report["ranges"][0]["offset"] - PAGE)
                outcomes.append((report, [pmem.read(PAGE) for _ in range(3)]))
        self.assertEqual(*outcomes)
        report, pages = outcomes[1]
        self.assertEqual(report["lost-bytes"], PAGE)
        self.assertEqual([page == b"\x55" * PAGE for page in pages],
                         [False, True, False])
