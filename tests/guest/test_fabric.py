# SPDX-License-Identifier: GPL-2.0-or-later
"""Rails, partitions, rates, and nodes that pause and die."""

import json
import os
import shutil
import subprocess
import time

from rxe_flush import api
from rxe_flush.paths import ROOT
from rxe_flush.vm.config import MIB, RXE_FLUSH, Place

from .harness import PCAP, GuestTest, guests, launcher, tshark
from .test_launcher import LauncherTest
from .trouble import Growth, until

_IN_TWO_CONTAINERS = """
rdma system set netns exclusive
for rail in 0 1; do
    ip netns add c$rail
    netdev=$(ls /sys/class/infiniband/rxe_flush$rail/device/net)
    rdma dev set rxe_flush$rail netns c$rail
    ip link set $netdev netns c$rail up
    ip -n c$rail address add 10.77.$rail.2/24 dev $netdev
done
for rail in 0 1; do
    ip netns exec c$rail ibv_devices | grep -o 'rxe_flush.'
    until ip netns exec c$rail ibv_devinfo -v | grep -q ::ffff:; do :; done
    ip netns exec c$rail rping -c -a 10.77.$rail.1 -C 1 -V
done
"""


class FabricTest(GuestTest):
    config = guests(*[RXE_FLUSH] * 3, rails=2, soft_rails=(Place(2, 0),),
                    cpus=2, memory=512 * MIB, pmem_size=32 * MIB, pcap=PCAP)

    def setUp(self):
        super().setUp()
        self.addCleanup(self.cluster.restore)

    def rping(self, server, client):
        self.client_server(server.node, "rping -s -C 2 -V", client.node,
                           f"rping -c -a {server.name} -C 2 -V")

    def stream(self, server, client, options):
        """Start WRITEs, and return the client's job."""
        def command(nic):
            return (f"ib_write_bw -d {nic.device} -x {nic.gid_index} -F "
                    f"-p {18000 + client.node.index} {options}")

        server.node.serve(command(server), 18000 + client.node.index)
        return client.node.start(f"{command(client)} {server.node.name}")


class Rails(FabricTest):
    def test_names_and_topology(self):
        self.assertEqual(
            [node.run("echo $RXF_RAILS $RXF_DEV $RXF_DEVS").stdout.split()
             for node in self.nodes[1:]],
            [["2", "rxe_flush0", "rxe_flush0,rxe_flush1"],
             ["2", "rxe0", "rxe0,rxe_flush1"]])
        found = [self.nodes[0].run(
            f"cd -P /sys/class/infiniband/{nic.device}/device; pwd; "
            "cat numa_node local_cpulist; sort -u max_link_speed "
            "../max_link_speed ../../max_link_speed").stdout.splitlines()
            for nic in self.nodes[0].nics]
        self.assertEqual(found, [
            [f"/sys/devices/pci0000:{bus}0" + "".join(
                f"/0000:{bus}{step}:00.0" for step in range(4)),
             str(rail), str(rail), "16.0 GT/s PCIe"]
            for rail, bus in enumerate((4, 8))])
        guids = [line for node in self.nodes for line in node.run(
            "cat /sys/class/infiniband/*/node_guid").stdout.split()]
        self.assertEqual(len(set(guids)), 6, guids)

    def test_each_has_its_own_traffic_and_place_in_the_capture(self):
        first, second, mixed = self.nodes
        for rail in 0, 1:
            before = [nic.counters()["rx_packets"] for nic in first.nics]
            self.rping(first.nics[rail], second.nics[rail])
            self.rping(first.nics[rail], mixed.nics[rail])
            self.assertEqual([nic.counters()["rx_packets"] > count for
                              nic, count in zip(first.nics, before)],
                             [rail == 0, rail == 1])
        self.assertEqual(
            {(name, source[:7]) for name, source in tshark(
                self.cluster.config.pcap, "infiniband && ip",
                "frame.interface_name", "ip.src")},
            {("rail0", "10.77.0"), ("rail1", "10.77.1")})

    def test_address_that_comes_back_at_another_index(self):
        for nic in self.nodes[1].nics[1], self.nodes[2].nics[0]:
            first = nic.gid_index
            nic.fault(link_down=True, address_lost=True)
            nic.node.run(f"! grep -s 0000:ffff: /sys/class/infiniband/"
                         f"{nic.device}/ports/1/gids/*")
            nic.fault(link_down=False, address_lost=False)
            self.assertGreater(nic.gid_index, first)
            self.assertEqual(self.nodes[0].run(
                f"ssh {nic.node.name} printenv RXF_GIDS").stdout.strip().split(
                    ",")[nic.rail], str(nic.gid_index))
            self.rping(self.nodes[0].nics[nic.rail], nic)
            nic.clear_faults()
            self.assertEqual(nic.gid_index, first)

    def test_one_for_each_container(self):
        node = self.nodes[1]
        self.nodes[0].serve("rping -s -P")
        self.assertEqual(node.run(["sh", "-ec", _IN_TWO_CONTAINERS]).stdout,
                         "rxe_flush0\nrxe_flush1\n")
        node.kill()
        node.boot()


class Partitions(FabricTest):
    def test_between_nodes_and_healing(self):
        a, b, c = self.nodes
        self.cluster.partition(a, [b])
        a.run("! ping -c1 -w1 node1.0 && ping -c1 -w60 node2.0")
        b.run("! ping -c1 -w1 node0.1")
        self.cluster.heal()
        self.rping(a.nics[1], b.nics[1])

    def test_one_way_on_one_rail_outlasts_a_boot(self):
        a, _, c = self.nodes
        self.cluster.partition("node2.0", a, one_way=True)
        c.kill()
        c.boot()
        # A node learns of whoever asks for its address.
        a.run("ip neigh flush all; ! ping -c1 -w1 node2.0")
        until(lambda: a.address in c.run("ip neigh").stdout)
        c.run("! ping -c1 -w1 node0.0 && ping -c1 -w60 node0.1")
        self.assertNotRegex(a.run("ip neigh").stdout, f"{c.address} .* lladdr")

    def test_qp_times_out_as_it_asked(self):
        """A QP that is being patient would ask its peer in vain."""
        a, b, _ = self.nodes
        for disturb in (lambda: self.cluster.partition(a, b, one_way=True),
                        a.pause):
            sent = Growth(b)
            job = self.stream(a.nics[0], b.nics[0], "-u 8 -s 64 -t 1 -D 600")
            until(lambda: sent["tx_packets"])
            disturb()
            self.assertNotEqual(job.wait(check=False).status, 0)
            self.assertRegex(job.output, "status 12")
            self.cluster.restore()
            self.cluster.end_jobs()

    def test_fault_for_one_peer(self):
        a, b, c = self.nodes
        a.fault(peer=b, drop="100%")
        self.rping(a.nics[1], c.nics[1])
        self.assertEqual(a.nics[1].faults(), {"peer": "node1", "drop": "100%"})
        dropped = Growth(a)
        b.start("rping -c -a node0")
        until(lambda: dropped["injected_faults"])

    def test_senders_share_a_receivers_rate_and_lose_nothing(self):
        receiver, *senders = (node.nics[1] for node in self.nodes)
        before = [nic.counters() for nic in senders]
        receiver.fault(rate="8Mbit")
        start = time.monotonic()
        for job in [self.stream(receiver, nic, "-s 65536 -n 16")
                    for nic in senders]:
            job.wait()
        self.assertGreater(time.monotonic() - start, 2)
        for nic, old in zip(senders, before):
            for name in "tx_dropped", "retransmissions":
                self.assertEqual(nic.counters()[name], old[name], name)


class Inside(FabricTest):
    def test_commands_and_status(self):
        node = self.nodes[0]
        node.run("rxe-flush partition --one-way node0.1 1,2 && "
                 "rxe-flush partition --one-way node0.1 2 && "
                 "rxe-flush fault node1.1:rate=1Gbit,jitter=50us && "
                 "rxe-flush node pause 2", user="user")
        text = node.run("rxe-flush status").stdout
        for part in ("partition --one-way node0.1 node1,node2",
                     "node2: rxe-flush, 10.77.0.3, paused", "rate=1000Mbit"):
            self.assertIn(part, text)
        self.assertEqual(text.count("  partition "), 1, text)
        node.run("rxe-flush heal && rxe-flush node resume 2")
        report, = json.loads(node.run("rxe-flush status --json").stdout)
        self.assertEqual((report["partitions"], report["nodes"][2]["paused"]),
                         ([], False))

    def test_node_loses_power_and_boots_again(self):
        node, victim, _ = self.nodes
        job = victim.start(["sleep", "600"])
        self.assertEqual(
            node.run("rxe-flush node kill 1 --power-fail").stdout,
            "node1 lost nothing\n")
        self.assertRaises(api.GuestError, job.wait)
        node.run("rxe-flush node boot node1")
        self.rping(node.nics[1], victim.nics[1])

    def test_mistakes_are_named(self):
        for words, cause in (
                ("run -- true", "the commands are fault, partition"),
                ("heal --name other", "unrecognized arguments: --name"),
                ("fault node3:drop=1%", "no node3; the last is node2"),
                ("fault node0.2:drop=1%", "no node0.2"),
                ("fault node2.0:drop=1%", "node2.0 has no rxe-flush device"),
                ("fault peer=node9", "peer: there is no node9"),
                ("fault rate=1GB/s", "such as 25Gbit"),
                ("partition node0", "two or more sets"),
                ("partition node0 node0.1", "node0.1 is on both sides"),
                ("partition node0.0 node1.1", "share no rail"),
                ("partition node0 rail1", "'rail1' is not a node or a NIC"),
                ("node pause 1.0", "is a NIC"),
                ("node boot 1", "node1 is up")):
            result = self.nodes[0].run(f"rxe-flush {words}", check=False)
            self.assertEqual(result.status, 2, words)
            self.assertIn(cause, result.stderr)

    def test_failover_example(self):
        share = self.cluster.config.share
        shutil.copy(ROOT / "examples/failover/test.sh", share)
        self.nodes[0].run(
            ["cp", self.program("examples/failover/ledger.c"), "."])
        result = self.nodes[0].run("./test.sh", check=False)
        self.assertEqual(
            (result.status,
             [line.split()[-1] for line in result.stdout.splitlines()]),
            (1, ["30", "40"]), result.stderr)
        self.nodes[0].run("./test.sh careful")


class Commands(LauncherTest):
    def test_run_does_not_count_a_node_that_is_killed(self):
        self.assertEnded(launcher(
            "run", "--nodes", "2", "--", "sh", "-c",
            "[ $RXF_NODE = 0 ] || sleep 600; rxe-flush node kill 1"), 0)

    def test_from_the_host(self):
        name = f"--name=fabric-{os.getpid()}"

        def control(command, *words):
            return subprocess.run([ROOT / "rxe-flush", command, name, *words],
                                  capture_output=True)

        self.assertEnded(launcher("up", "--nodes", "2", name), 0)
        self.addCleanup(control, "down")
        for words in ("partition 0 1", "node kill 1", "node boot 1"):
            self.assertEnded(control(*words.split()), 0)
        self.assertIn(b"partition node0 node1", control("status").stdout)
        ping = "exec", "--node", "1", "--", "ping", "-c1"
        self.assertEnded(control(*ping, "-W0.2", "node0"), 1)
        self.assertEnded(control("heal"), 0)
        self.assertEnded(control(*ping, "-w60", "node0"), 0)
        self.assertEnded(control("node", "pause", "1"), 0)
        self.assertEnded(control(*ping, "node0"), 2, "node1 is paused")
        self.assertEnded(control("down"), 0)
