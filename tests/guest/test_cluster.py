# SPDX-License-Identifier: GPL-2.0-or-later
"""The guests' environment, and the API that other tests use."""

import os
import signal

from rxe_flush.errors import GuestError, Timeout
from rxe_flush.vm import network
from rxe_flush.vm.agent import CommandFailed
from rxe_flush.vm.config import SOFT_ROCE
from rxe_flush.vm.monitor import QmpError

from . import harness
from .harness import GuestTest, guests

DAX_WORD = "tests/guest/dax-word.c"

UDP_FLOOD = """
import socket
sender = socket.socket(type=socket.SOCK_DGRAM)
address = socket.gethostbyname("node0"), 9
for _ in range(2500):
    sender.sendto(bytes(4000), address)
"""


class SoftRocePair(GuestTest):
    config = guests(SOFT_ROCE, SOFT_ROCE)


class Jobs(SoftRocePair):
    def test_streams_and_status(self):
        result = self.nodes[0].run("echo out; echo err >&2; exit 3",
                                   check=False)
        self.assertEqual((result.stdout, result.stderr, result.status),
                         ("out\n", "err\n", 3))

    def test_failure_raises(self):
        with self.assertRaisesRegex(CommandFailed, "127:\n.*absent"):
            self.nodes[0].run(["absent"])

    def test_large_binary_input_and_output(self):
        data = os.urandom(3 << 20)
        result = self.nodes[0].run(["cat"], input=data)
        self.assertTrue(result.stdout_bytes == data)

    def test_unread_input_does_not_hang(self):
        result = self.nodes[0].run("head -c1", input=b"x" * (1 << 20))
        self.assertEqual(result.stdout, "x")

    def test_timeout_kills_the_job(self):
        job = self.nodes[0].start("echo begun; sleep 600")
        job.wait_for_output("begun")
        self.assertRaisesRegex(Timeout, "begun", job.wait, 0.1)
        self.assertEqual(job.wait(check=False).status, 128 + signal.SIGKILL)

    def test_daemon_does_not_hold_up_its_job(self):
        pid = self.nodes[0].run("sleep 600 & echo $!").stdout
        self.assertEqual(self.nodes[0].run(f"kill {pid}").status, 0)

    def test_many_at_once(self):
        jobs = [self.nodes[0].start(f"echo {n}") for n in range(40)]
        self.assertEqual([int(job.wait().stdout) for job in jobs],
                         list(range(40)))

    def test_cpus_are_niced_only_if_they_can_fill_the_host(self):
        node, ours = self.nodes[0], os.getpriority(os.PRIO_PROCESS, 0)
        cpu = node.qmp("query-cpus-fast")[0]["thread-id"]
        crowded = len(os.sched_getaffinity(0)) <= len(self.nodes)
        self.assertEqual(os.getpriority(os.PRIO_PROCESS, cpu),
                         min(ours + 7 * crowded, 19))
        self.assertEqual(os.getpriority(os.PRIO_PROCESS, node.qemu.pid), ours)
        self.assertEqual(os.getsid(node.qemu.pid), os.getsid(0))

    def test_qmp(self):
        self.assertEqual(self.nodes[1].qmp("query-name"), {"name": "node1"})
        self.assertRaisesRegex(QmpError, "not found", self.nodes[1].qmp,
                               "device_del", id="absent")


class Environment(SoftRocePair):
    def test_variables_name_the_ipv4_gid(self):
        printed = self.nodes[1].run(
            "hostname; echo $RXF_NODE $RXF_NODES; "
            "cat /sys/class/infiniband/$RXF_DEV/ports/1/gids/$RXF_GID")
        self.assertEqual(printed.stdout.split(), [
            "node1", "1", "2", "0000:0000:0000:0000:0000:ffff:0a4d:0002"])

    def test_path_mtu_is_4096(self):
        self.assertRegex(self.nodes[0].run("ibv_devinfo").stdout,
                         r"active_mtu:\s+4096")

    def test_ipv6_link_local(self):
        reply = self.nodes[0].run(
            "ping -c1 -w100 fe80::5054:ff:fe77:2%$RXF_NETDEV")
        self.assertIn("bytes from fe80::5054:ff:fe77:2", reply.stdout)

    def test_image_says_nothing_of_its_builder(self):
        self.assertEqual(self.nodes[0].run(
            "cat /etc/apt/sources.list /etc/hostname /etc/resolv.conf; "
            "ls /etc/apt/sources.list.d").stdout, "")

    def test_no_route_out(self):
        routes = self.nodes[0].run("ip -4 route").stdout.splitlines()
        self.assertEqual([r.split()[0] for r in routes], ["10.77.0.0/24"])

    def test_gcc_builds_verbs_programs_on_the_share(self):
        (self.cluster.config.share / "count.c").write_text(
            "#include <rdma/rdma_cma.h>\n"
            "int main(void) { int n; rdma_get_devices(&n); return 40 + n; }\n")
        result = self.nodes[0].run("cc count.c -lrdmacm && ./a.out",
                                   check=False)
        self.assertEqual(result.status, 41, result.stderr)

    def test_tcp_server_as_ordinary_user(self):
        command = "id -u; ibv_rc_pingpong -g $RXF_GID -n 5"
        _, client = self.client_server(self.nodes[0], command, self.nodes[1],
                                       f"{command} node0", user="user")
        self.assertRegex(client.stdout, r"(?s)^1000\n.*5 iters")

    def test_rdma_cm_server(self):
        _, client = self.client_server(
            self.nodes[0], "rping -s -C 2 -p 7000",
            self.nodes[1], "rping -c -a node0 -C 2 -p 7000 -vV", port=7000)
        self.assertIn("rdma-ping-1", client.stdout)


class Failures(SoftRocePair):
    def test_killed_node_boots_again_with_its_pmem_and_peer(self):
        victim, peer = self.nodes
        victim.run([self.program(DAX_WORD), "12345"])
        flood = peer.start("ping -f -l 50 -s 4000 node0")
        job = victim.start("echo up; sleep 600")
        job.wait_for_output("up")
        victim.kill()
        self.assertRaisesRegex(GuestError, "was stopped", job.wait)
        self.cluster.boot(victim)
        self.assertTrue(flood.running)
        self.assertEqual(victim.run([self.program(DAX_WORD)]).stdout,
                         "12345\n")

    def test_description_shows_what_is_running(self):
        self.nodes[1].start("echo up; sleep 4321").wait_for_output("up")
        self.assertRegex(self.cluster.describe(),
                         "(?s)node0 is running.*node1 is running.*sleep 4321")

    def test_guest_that_will_not_boot(self):
        with self.assertRaisesRegex(GuestError, "(?s)booting.*Kernel panic"):
            self.cluster.boot(self.nodes[0], extra_args=[
                "-append", "console=ttyS0 quiet panic=-1 rdinit=/absent"])
        self.nodes[0].kill()

    def test_kernel_warning_is_noticed(self):
        self.nodes[1].run("echo '<4>WARNING: CPU: 0 at test' > /dev/kmsg")
        self.assertRaisesRegex(GuestError, "(?s)node1.*WARNING: CPU: 0",
                               self.cluster.check)


class Link(GuestTest):
    config = guests(*[SOFT_ROCE] * 3, share=None, pmem=None, pcap=harness.PCAP)

    def flood(self):
        """Send node 0 more than can wait for it, and then reach node 2."""
        self.nodes[1].run(f"ip neighbour replace {self.nodes[0].address} "
                          f"lladdr {network.mac(0)} dev $RXF_NETDEV")
        self.nodes[1].run(["python3", "-c", UDP_FLOOD])
        self.nodes[1].run("ping -c1 -w100 node2")

    def test_paused_node_holds_up_nobody(self):
        self.nodes[0].qemu.send_signal(signal.SIGSTOP)
        self.addCleanup(self.nodes[0].qemu.send_signal, signal.SIGCONT)
        self.flood()

    def test_capture_outlasts_a_dead_node(self):
        self.nodes[0].kill()
        self.flood()
        self.client_server(self.nodes[1], "rping -s -C 1",
                           self.nodes[2], "rping -c -a node1 -C 1")
        self.cluster.boot(self.nodes[0])
        senders = harness.tshark(self.cluster.config.pcap, "infiniband",
                                 "ip.src")
        self.assertEqual({sender for sender, in senders},
                         {"10.77.0.2", "10.77.0.3"})
