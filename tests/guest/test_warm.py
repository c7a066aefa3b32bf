# SPDX-License-Identifier: GPL-2.0-or-later
"""Nodes that start from one saved boot."""

import unittest
from unittest import mock

from rxe_flush import api
from rxe_flush.vm import network

from .harness import launcher_argv
from .trouble import until

_IN_2100 = 4_118_000_000 * 10**9


class WarmStart(unittest.TestCase):
    def test_nodes_get_what_must_be_their_own(self):
        _, _, *subject = map(str, launcher_argv("up"))
        cluster = api.cluster(options=[
            *subject, "--accel=tcg", "--fault=node1:drop=100%",
            "--nic=rxe-flush,rxe-flush,soft-roce,soft-roce"])
        with mock.patch("time.time_ns", return_value=_IN_2100):
            self.enterContext(cluster)

        def each(command):
            return [job.wait().stdout.strip()
                    for job in [node.start(command) for node in cluster]]

        # Only copies of one boot agree on its times to the microsecond.
        logs = each("dmesg | sed '/Run .init/q'")
        self.assertEqual([logs.index(log) for log in logs], [0, 0, 2, 2])
        self.assertEqual(each("date +%Y"), ["2100"] * 4)
        self.assertEqual(each("cat /sys/class/net/$RXF_NETDEV/address"),
                         [network.mac(k) for k in range(4)])
        for command in ("od -N16 /dev/urandom",
                        "cat /proc/sys/kernel/random/boot_id",
                        "cat /sys/class/infiniband/*/node_guid"):
            self.assertEqual(len(set(each(command))), 4, command)

        server = cluster[3].serve("rping -s -C 1")
        cluster[1].start("rping -c -a node3 -C 1")
        until(lambda: cluster[1].counters()["injected_faults"])
        cluster[0].run("rping -c -a node3 -C 1 -V")
        server.wait()
        cluster.check()

    def test_node_that_boots_again_is_not_taken_for_its_old_self(self):
        """With the same connection ID, its request would be a duplicate."""
        _, _, *subject = map(str, launcher_argv("up"))
        with api.cluster(2, options=[*subject, "--accel=tcg"]) as cluster:
            server, client = cluster
            server.serve("rping -s -P")
            old = client.start("exec stdbuf -oL rping -c -a node0 -d")
            old.wait_for_output("ESTABLISHED")
            client.qmp("stop")
            client.kill()
            cluster.boot(client)
            # The first is refused if the server still has the old QP number.
            client.run("rping -c -a node0 -C 1 || rping -c -a node0 -C 1")
            self.assertEqual(server.run(
                "cat /sys/class/infiniband/*/ports/1/cm_rx_duplicates/req"
            ).stdout, "0\n")
