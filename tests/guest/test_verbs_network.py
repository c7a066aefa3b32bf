# SPDX-License-Identifier: GPL-2.0-or-later
"""Verbs between two guests, mostly by verbs/traffic.c."""

import signal
import time

from rxe_flush.vm import network
from rxe_flush.vm.cmdline import DEVICE_ID
from rxe_flush.vm.config import RXE_FLUSH, SOFT_ROCE

from . import verbs
from .harness import guests

OPERATIONS = {
    "ud": {"send", "send_imm"},
    "uc": {"send", "send_imm", "write", "write_imm"},
    "rc": {"send", "send_imm", "write", "write_imm", "send_inv", "read",
           "compare_swap", "fetch_add", "atomic_write", "flush", "ticket"},
}


class AnyPeer:
    """What must work between our device on node 0 and whatever node 1 has."""

    def both_ways(self, transport, *options, hosts=(None, None), pmem=False):
        for server, client in (self.nodes, self.nodes[::-1]):
            counts = self.start_traffic(
                server, [client], f"--transport={transport}", "--batches=30",
                *options, host=hosts[server.index], pmem=pmem).wait()
            self.assertEqual(set(+counts), OPERATIONS[transport])

    def over(self, *hosts):
        self.both_ways("rc", hosts=hosts)
        self.both_ways("ud", "--qps=1", hosts=hosts)

    def configure(self, commands, undo):
        for node in self.nodes:
            env = {"N": str(node.index + 1)}
            node.run(commands, env=env)
            self.addCleanup(node.run, undo, env=env)

    def test_every_rc_opcode(self):
        self.both_ways("rc", "--mtu=256")

    def test_every_rc_opcode_on_pmem(self):
        self.both_ways("rc", "--mtu=4096", pmem=True)

    def test_every_uc_opcode(self):
        self.both_ways("uc", "--qps=2", "--mtu=4096")

    def test_every_ud_opcode(self):
        self.both_ways("ud", "--qps=2", "--mtu=4096")

    def test_link_local_gid(self):
        show = "ip -6 -brief address show dev $RXF_NETDEV scope link"
        self.over(*(node.run(show).stdout.split()[2].split("/")[0]
                    + f"%{self.nodes[1 - node.index].netdev}"
                    for node in self.nodes))

    def test_global_ipv6_gid(self):
        self.configure("ip address add 2001:db8::$N/64 dev $RXF_NETDEV nodad",
                       "ip address del 2001:db8::$N/64 dev $RXF_NETDEV")
        self.over("2001:db8::1", "2001:db8::2")

    def test_vlan_gids(self):
        self.configure("modprobe 8021q &&"
                       "ip link add v7 link $RXF_NETDEV up type vlan id 7 &&"
                       "ip address add 192.0.2.$N/24 dev v7 &&"
                       "ip address add 2001:db8:7::$N/64 dev v7 nodad",
                       "ip link del v7")
        self.both_ways("rc", hosts=("192.0.2.1", "192.0.2.2"))
        self.both_ways("ud", "--qps=1",
                       hosts=("2001:db8:7::1", "2001:db8:7::2"))


class SoftRoce(AnyPeer, verbs.TrafficTest):
    config = guests(RXE_FLUSH, SOFT_ROCE)


class Ours(AnyPeer, verbs.TrafficTest):
    def test_clients_share_one_counter(self):
        server, other = self.nodes
        traffic = self.start_traffic(server, [other, other, server])
        for _ in range(10):
            traffic.wait_for_progress()
        tickets = traffic.finish()["ticket"]
        self.assertGreater(tickets, 0)
        self.assertIn(f"verified tickets={tickets}\n", traffic.server.output)

    def test_generator_notices_changed_memory(self):
        server, client = self.nodes
        # Two servers on the same pmem overwrite each other's areas.
        first = self.start_traffic(server, [client], pmem=True)
        first.wait_for_progress()
        self.start_traffic(server, [client], pmem=True, seed=2, port=18601)
        result = first.clients[0].wait(check=False)
        self.assertRegex(result.stdout, "wrong data|access error")

    def test_multicast(self):
        self.client_server(self.nodes[0], self.cases("multicast_member"),
                           self.nodes[1], self.cases("multicast_sender"),
                           ready="ready")

    def test_link_loss_raises_events_and_traffic_resumes(self):
        node, other = self.nodes
        traffic = self.start_traffic(node, [other], "--timeout=19")
        for step in self.in_steps(node, "link_events", 2):
            node.qmp("set_link", name=DEVICE_ID, up=step == 1)
        traffic.wait_for_progress()
        traffic.finish()

    def test_smaller_and_larger_mtu(self):
        for mtu, path_mtu in ((1500, 1024), (9000, 4096)):
            self.configure(f"ip link set $RXF_NETDEV mtu {mtu}",
                           f"ip link set $RXF_NETDEV mtu {network.MTU}")
            self.both_ways("rc", f"--mtu={path_mtu}")

    def test_paused_peer_causes_no_retry_error(self):
        server, client = self.nodes
        # On hardware these retries would last half a second in all.
        traffic = self.start_traffic(server, [client], "--timeout=14")
        server.qmp("stop")
        time.sleep(0.7)
        server.qmp("cont")
        traffic.wait_for_progress()
        traffic.finish()

    def test_programs_killed_under_traffic_leave_nothing(self):
        before = [verbs.counters(node, *verbs.OBJECTS) for node in self.nodes]
        for victim in range(2):
            traffic = self.start_traffic(self.nodes[0], [self.nodes[1]])
            traffic.wait_for_progress()
            jobs = [traffic.server, *traffic.clients]
            jobs.pop(victim).signal(signal.SIGKILL)
            self.assertEqual(jobs[0].wait(check=False).status, 1)
        for node, objects in zip(self.nodes, before):
            self.assert_objects_return(node, objects)
