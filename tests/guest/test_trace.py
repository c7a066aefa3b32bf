# SPDX-License-Identifier: GPL-2.0-or-later
"""Traces of real programs."""

import os
import subprocess
import sys

from rxe_flush import host
from rxe_flush.paths import ROOT
from rxe_flush.vm.config import MIB, RXE_FLUSH
from rxe_flush_dev.traces import read

from .crash_support import EXAMPLE, line_of
from .harness import GuestTest, guests, launcher
from .test_launcher import LauncherTest
from .trouble import until

_PINGPONG = """
ibv_rc_pingpong -g $RXF_GID -s 64 -n 1500 -e &
until ss -ltn | grep -q :18515; do sleep 0.05; done
ibv_rc_pingpong -g $RXF_GID -s 64 -n 1500 -e localhost
"""
_PYTEST_CASE = f"""
import pytest

@pytest.mark.rxe_flush(nodes=1, root=None, trace="trace.json")
def test_fails(cluster):
    cluster[0].run({_PINGPONG!r} + "false")
"""


def choose(events, **wanted):
    return [it for it in events if wanted.items() <= it.items()]


class TraceTest(GuestTest):
    config = guests(RXE_FLUSH, RXE_FLUSH, pmem_size=32 * MIB,
                    keeps_record=True)

    def setUp(self):
        super().setUp()
        self.addCleanup(self.cluster.restore)
        self.path = self.cluster.config.share / "trace.json"
        self.cluster.timeline.restart()

    def trace(self):
        self.cluster.timeline.save(self.path)
        return read(self.path)

    def append_to_log(self, count):
        target, writer = (
            self.program(f"examples/log/log-{name}.c",
                         flags=("-g", "-libverbs", "-lrdmacm"))
            for name in ("target", "writer"))
        job = self.nodes[0].start(target)
        self.nodes[1].run(f"{writer} node0 {count}")
        job.wait()


class Programs(TraceTest):
    def test_from_a_line_to_its_effect_and_its_poll(self):
        self.append_to_log(2)
        events, arrows = self.trace()
        posts = choose(events, kind="post", node="node1",
                       qp=choose(events, name="post FLUSH")[0]["qp"])
        self.assertEqual([it["name"] for it in posts], 2 * [
            "post WRITE", "post FLUSH", "post ATOMIC WRITE", "post FLUSH"])
        self.assertRegex(posts[0]["process"], r"node1: log-writer \(pid \d+")

        def lines(*texts):
            return " from ".join(line_of(EXAMPLE / "log-writer.c", text)
                                 for text in texts)

        self.assertEqual([it["source"] for it in posts[:2]], [
            lines("ibv_wr_rdma_write(", "post_append(n)"),
            lines("ibv_wr_flush(", "flush(record_at", "post_append(n)")])

        def after(event):
            return [end for start, end in arrows if start is event]

        for post in posts:
            effect, *rest = after(post)
            self.assertEqual(
                [effect[key] for key in ("name", "node", "addr", "key")],
                [post["name"].replace("post", "execute"), "node0",
                 post["addr"], post["key"]])
            self.assertEqual(
                [(it["name"], poll["name"], poll["track"])
                 for it in rest for poll in after(it)],
                [("complete FLUSH", "poll FLUSH", post["track"])]
                * post.get("signaled", 0))

    def test_threads(self):
        """rping posts its SENDs in one thread, and polls in another."""
        server, client = self.nodes
        self.client_server(server, "rping -s -C 3", client,
                           "rping -c -a node0 -C 3")
        events, _ = self.trace()
        posts, polls = (
            [it["thread"] for it in choose(events, node="node1", name=name)
             if "thread" in it and it.get("status") != "WR_FLUSH_ERR"]
            for name in ("post SEND", "poll RECV"))
        self.assertEqual((posts, polls), (6 * posts[:1], 6 * polls[:1]))
        self.assertNotEqual(posts[0], polls[0])
        printed = subprocess.check_output(
            [ROOT / "rxe-flush", "trace", self.path, "--node", "1",
             "--thread", str(posts[0])], text=True)
        self.assertEqual(printed.count("post SEND"), 6)
        self.assertNotIn("poll", printed)

    def test_partition_and_a_node_that_dies(self):
        server, client = self.nodes
        self.serve(server, "rping -s")
        client.start("rping -c -a node0 -v").wait_for_output("ping data")
        self.cluster.partition(server, client)
        client.nics[0].fault(delay="1ms")
        client.start("rping -c -a node0")
        for text in "inject delay", 'why="a partition is in the way"':
            until(lambda: text in self.cluster.timeline.text(
                "--where=node=node1", "--where=kind=drop,fault"))
        self.cluster.heal()
        server.kill()
        events, _ = self.trace()
        self.assertEqual(
            [(it["node"], it["name"]) for it in choose(events, kind="note")
             if "overwritten" not in it["name"]],
            [("node0", "partition node0 node1"),
             ("node1", "fault node1:delay=1ms"), ("node0", "heal"),
             ("node0", "kill")])
        self.assertTrue(choose(events, node="node0", name="post READ"))


class Run(LauncherTest):
    def run_traced(self, *options):
        path = self.folder / "trace.json"
        result = launcher("run", "--trace", path, "--timeout", "2m", *options,
                          "--", "sh", "-c", _PINGPONG)
        return result, read(path)[0]

    def test_failure_shows_the_last_events(self):
        result, events = self.run_traced("--fault",
                                         "status=rem_access_err,nth=21")
        self.assertEnded(result, 1, "the last events of the QPs concerned")
        self.assertRegex(result.stderr.decode(),
                         r"(?s)inject status.*complete SEND +wr_id=2 "
                         "status=REM_ACCESS_ERR")
        self.assertEqual(len(choose(events, status="REM_ACCESS_ERR")), 2)

    def test_size_is_bounded(self):
        result, events = self.run_traced("--trace-size", "2M", "--provider",
                                         "stock")
        self.assertEnded(result, 0, "only the last 2 MiB of the events",
                         "with the stock provider, the trace has no threads")
        self.assertNotIn(b"last events", result.stderr)
        self.assertEqual(events[0]["name"], "earlier events were overwritten")
        self.assertEqual(len(events), 2 * MIB // 64)
        self.assertTrue(choose(events, name="post SEND"))

    def test_pytest_shows_them_too(self):
        host.require(["python3-pytest"])
        (self.folder / "test_it.py").write_text(_PYTEST_CASE)
        result = subprocess.run(
            [sys.executable, "-B", "-m", "pytest", "-p",
             "rxe_flush.pytest_plugin"], cwd=self.folder, text=True,
            env=os.environ | {"PYTHONPATH": str(ROOT / "scripts")},
            capture_output=True, timeout=600)
        self.assertRegex(result.stdout, "(?s)- trace -.*poll RECV.*1 failed")
        self.assertTrue(choose(read(self.folder / "trace.json")[0],
                               name="post SEND"))
