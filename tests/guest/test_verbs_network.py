# SPDX-License-Identifier: GPL-2.0-or-later
"""Verbs between two guests, mostly by verbs/traffic.c."""

import signal
import time
from collections import Counter

from rxe_flush.vm import network
from rxe_flush.vm.cmdline import DEVICE_ID
from rxe_flush.vm.config import RXE_FLUSH, SOFT_ROCE

from . import verbs
from .harness import GuestTest, guests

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
        traffic = self.start_traffic(server, [client], pmem=True)
        traffic.wait_for_progress()
        # Only the first QP's area. A changed rkey, which follows it, would
        # end both programs, and either could be the first to say why.
        server.run(["python3", "-c", "import mmap, os; mmap.mmap(os.open("
                    "'/dev/dax0.0', os.O_RDWR), 2 << 20).write("
                    "os.urandom(64 << 10))"])
        result = traffic.clients[0].wait(check=False)
        self.assertRegex(result.stdout, "QP 0: .* gave wrong data")

    def port_counters(self, node):
        folder = f"/sys/class/infiniband/{node.device}/ports/1/counters"
        return Counter(verbs.counters(
            node, *node.run(["ls", folder]).stdout.split(), group="counters"))

    def test_port_counters_follow_the_traffic(self):
        before = [self.port_counters(node) for node in self.nodes]
        pingpong = "ibv_ud_pingpong -g $RXF_GID -e -n 10 -s 1000"
        self.client_server(self.nodes[0], pingpong,
                           self.nodes[1], f"{pingpong} node0", port=18515)
        self.test_multicast()
        member, sender = (self.port_counters(node) - old
                          for node, old in zip(self.nodes, before))
        # Ethernet, IPv4, UDP, BTH, DETH and the ICRC, in words of 4 bytes.
        words = (1000 + 14 + 20 + 8 + 12 + 8 + 4) / 4
        # The sender's port also takes in its own multicast.
        for counts, way, multicast in (
                (sender, "xmit", 1), (sender, "rcv", 1),
                (member, "xmit", 0), (member, "rcv", 1)):
            self.assertAlmostEqual(counts.pop(f"port_{way}_data"),
                                   (10 + multicast) * words, delta=1)
            self.assertEqual([counts.pop(f"{kind}_{way}_packets", 0)
                              for kind in ("port", "unicast", "multicast")],
                             [10 + multicast, 10, multicast])
        self.assertEqual(sender + member, Counter())

    def test_xrc_between_nodes(self):
        pingpong = "ibv_xsrq_pingpong -g $RXF_GID -e -n 20 -s 9000"
        _, client = self.client_server(
            self.nodes[0], pingpong,
            self.nodes[1], f"{pingpong} node0", port=18515)
        self.assertIn("success", client.stdout)

    def test_multicast(self):
        self.client_server(self.nodes[0], self.cases("multicast_member"),
                           self.nodes[1], self.cases("multicast_sender"),
                           ready="ready")

    def test_link_loss_raises_events_and_traffic_resumes(self):
        node, other = self.nodes
        traffic = self.start_traffic(node, [other], "--timeout=19")
        downed = self.port_counters(node)["link_downed"]
        for step in self.in_steps(node, "link_events", 2):
            node.qmp("set_link", name=DEVICE_ID, up=step == 1)
        self.assertEqual(self.port_counters(node)["link_downed"], downed + 1)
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


class Stacked(GuestTest):
    """Interfaces above the port's. $N is the node's number, from 1."""

    # The kernel updates GIDs later but in order, so a last one shows the end.
    SETTLE = """
        marked() { grep -qs ffff:a9fe:0001 \
                       /sys/class/infiniband/$RXF_DEV/ports/1/gids/*; }
        ip address add 169.254.0.1/32 dev $RXF_NETDEV
        until marked; do sleep 0.02; done
        ip address del 169.254.0.1/32 dev $RXF_NETDEV
        while marked; do sleep 0.02; done
    """

    BRIDGE = """
        modprobe --all bridge 8021q
        read -r own < /sys/class/net/$RXF_NETDEV/address
        ip link add top address $own type bridge
        ip link set $RXF_NETDEV master top
        ip link add tagged link top address 02:00:00:00:07:0$N type vlan id 7
    """

    def configure(self, commands, nodes=None):
        for job in [node.start(["sh", "-ec", commands + self.SETTLE],
                               env={"N": str(node.index + 1)})
                    for node in nodes or self.nodes]:
            job.wait()

    def exchange(self, host, client=1, prefix=""):
        """Use RC and UD, both through rdma_cm, with a server on node 0."""
        for server_command, client_command in (
                (f"rping -s -C 2 -V -a {host}", f"rping -c -C 2 -V -a {host}"),
                (f"udaddy -C 2 -b {host}", f"udaddy -C 2 -s {host}")):
            self.client_server(self.nodes[0], server_command,
                               self.nodes[client], prefix + client_command)

    def between_nodes(self, create, change):
        """`create` makes `top` and `tagged`, and `change` a new address."""
        self.configure(f"""
            {create}
            ip link set top up
            ip link set tagged up
            ip address add 192.0.2.$N/24 dev top
            ip address add 198.51.100.$N/24 dev tagged""")
        self.exchange("192.0.2.1")
        self.configure(f"ip link set {change}:0$N")
        # Only now, as a node could teach the other its old address again.
        for node in self.nodes:
            node.run("ip neighbour flush all")
        self.exchange("192.0.2.1")
        self.exchange("198.51.100.1")

    def within_node(self, kind):
        """Linux routes to its own address only from another namespace."""
        self.configure(f"""
            ip netns add other
            ip link add twin link $RXF_NETDEV netns other type {kind}
            ip -n other link set twin up
            ip -n other address add 192.0.2.9/24 dev twin""", self.nodes[:1])
        self.exchange("192.0.2.1", client=0, prefix="ip netns exec other ")
        self.nodes[0].run("ip -n other link del twin && ip netns del other")

    def test_macvlan(self):
        self.between_nodes("""
            modprobe --all macvlan 8021q
            ip link add top link $RXF_NETDEV type macvlan mode bridge
            ip link add tagged link top type vlan id 7""",
                           "top address 02:00:00:00:01")
        self.within_node("macvlan mode bridge")
        self.configure("ip link del top")

    def test_bridge(self):
        self.between_nodes(self.BRIDGE, "top address 02:00:00:00:01")
        self.configure("ip link del top")

    def test_port_changes_its_own_address(self):
        """That can move its GIDs, whose indices other tests rely on."""
        self.discard_guests()
        # The bridge keeps the address that the port leaves.
        self.between_nodes(self.BRIDGE, "$RXF_NETDEV address 02:00:00:00:01")
        self.between_nodes("""
            ip link del top
            modprobe ipvlan
            ip link add top link $RXF_NETDEV type ipvlan mode l2
            ip link add lower link $RXF_NETDEV up type vlan id 7
            ip link add tagged link lower type ipvlan mode l2""",
                           "$RXF_NETDEV address 02:00:00:00:02")
        self.within_node("ipvlan mode l2")
        self.between_nodes("""
            ip link del top
            ip link del lower
            modprobe bonding
            ip link add top type bond mode active-backup
            ip link set $RXF_NETDEV down
            ip link set $RXF_NETDEV master top
            ip link add tagged link top type vlan id 7""",
                           "top address 02:00:00:00:03")
