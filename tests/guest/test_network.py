# SPDX-License-Identifier: GPL-2.0-or-later
"""The ways of joining guests in docs/networking.md, and captures."""

import dataclasses
import itertools
import os
import select
import signal
import subprocess
import tempfile
from functools import partial

from rxe_flush import host, process
from rxe_flush.vm import network
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.cmdline import Machine
from rxe_flush.vm.config import RXE_FLUSH, Config
from rxe_flush_dev.testing import manual, tiers

from . import harness, test_launcher, trouble
from .stock import StockTest
from .trouble import Growth, until

# The opcodes of the base transport header
SEND_ONLY, WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST = 0x04, 0x06, 0x07, 0x08
READ, READ_FIRST, READ_MIDDLE, READ_LAST = 0x0c, 0x0d, 0x0e, 0x0f
ACK, ATOMIC_ACK, FETCH_ADD, UD_SEND_ONLY = 0x11, 0x12, 0x14, 0x64

# Each message is 256 small frames, which is a QP's whole window.
BURST = "ib_write_bw -F -x $RXF_GID -m 256 -s 65536 -t 2 --noPeak"

# The server returns a digest of a stream, over UDP.
DIGEST_SERVER = """
import hashlib, socket
listener = socket.create_server(("", 7), family=socket.AF_INET6,
                                dualstack_ipv6=True)
stream, peer = listener.accept()
digest = hashlib.md5(stream.makefile("rb").read()).digest()
socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).sendto(digest + b"!", peer)
"""
DIGEST_CLIENT = """
import hashlib, os, socket, sys
stream = socket.create_connection((sys.argv[1], 7))
answers = socket.socket(stream.family, socket.SOCK_DGRAM)
answers.bind(stream.getsockname())
stream.sendall(data := os.urandom(500001))
stream.close()
assert answers.recv(99) == hashlib.md5(data).digest() + b"!"
"""


class Link(StockTest):
    config = harness.guests(*[RXE_FLUSH] * 3, share=None, pmem=None,
                            pcap=harness.PCAP)

    def test_three_guests_join_in_any_order(self):
        for node in self.nodes:
            node.kill()
        for index in (2, 0, 1):
            self.cluster.boot(self.nodes[index])
        for server, client in itertools.permutations(self.nodes, 2):
            self.rping(server, client)

    def test_capture_is_infiniband_over_udp(self):
        self.rping(self.server, self.client)
        self.perftest("ib_atomic_lat", 8, "-A FETCH_AND_ADD -x 0")
        capture = self.cluster.config.pcap
        frames = harness.tshark(capture, "udp.dstport == 4791",
                                "frame.protocols", "infiniband.bth.opcode")
        self.assertEqual(
            {":".join(layers.split(":")[2:5]) for layers, _ in frames},
            {"ip:udp:infiniband", "ipv6:udp:infiniband"})
        self.assertGreaterEqual({int(opcode) for _, opcode in frames}, {
            SEND_ONLY, WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, READ, READ_FIRST,
            READ_MIDDLE, READ_LAST, ACK, ATOMIC_ACK, FETCH_ADD, UD_SEND_ONLY})
        self.assertEqual(harness.tshark(capture, "_ws.malformed"), [])

    def test_offloaded_checksums_and_segments_are_right(self):
        netdev = self.client.env["RXF_NETDEV"]
        self.assertIn("tcp-segmentation-offload: on",
                      self.client.run(f"ethtool -k {netdev}").stdout)
        link_local = self.server.run(
            f"ip -6 -br address show {netdev} scope link").stdout.split()[2]
        for address in ("node0", link_local.replace("/64", f"%{netdev}")):
            self.client_server(self.server, ["python3", "-c", DIGEST_SERVER],
                               self.client,
                               ["python3", "-c", DIGEST_CLIENT, address])
        capture = self.cluster.config.pcap
        for layer in ("ip", "ipv6"):
            self.assertGreater(len(harness.tshark(
                capture, f"{layer} && tcp.checksum.status == 1")), 100)
        self.assertEqual(harness.tshark(
            capture, "ip.checksum.status == 0 || tcp.checksum.status == 0 || "
            "udp.checksum.status == 0 || tcp && frame.len > 9018"), [])

    def test_capture_misses_no_loopback_frame(self):
        node = self.nodes[2]
        capture = self.enterContext(self.cluster.config.pcap.open("rb"))
        capture.seek(0, os.SEEK_END)
        growth = Growth(node)
        self.client_server(node, f"{BURST} -q 32 -n 5",
                           node, f"{BURST} -q 32 -n 5 node2")
        self.assertGreaterEqual(growth["tx_packets"], 32 * 5 * 256)
        # Only a frame from the node to itself has its address twice.
        twice = bytes.fromhex(network.mac(2).replace(":", "")) * 2
        self.assertEqual(capture.read().count(twice), growth["tx_packets"])


class CaptureToPipe(test_launcher.LauncherTest):
    def start_writing(self):
        pipe = self.folder / "pipe"
        os.mkfifo(pipe)
        run = self.start(
            "run", "--nodes", "2", "--pcap", pipe, "--", "sh", "-c",
            f"[ $RXF_NODE = 1 ] || exec {BURST} -b -n 20; "
            f"until {BURST} -b -n 20 node0; do sleep 0.1; done",
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE)
        # A plain open would wait for ever if the launcher had failed.
        fd = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        while not select.select([fd], [], [], 0.1)[0]:
            if run.poll() is not None:
                self.fail(run.stderr.read())
        os.set_blocking(fd, True)
        return run, open(fd, "rb")

    def test_two_senders_frames_stay_whole(self):
        run, pipe = self.start_writing()
        with pipe:
            (self.folder / "capture").write_bytes(pipe.read())
        self.assertEqual(run.wait(60), 0, run.stderr.read())
        self.assertEqual(len(harness.tshark(
            self.folder / "capture",
            f"infiniband.bth.opcode == {WRITE_MIDDLE}")), 2 * 20 * 254)

    def test_failure_part_way_is_an_error(self):
        run, pipe = self.start_writing()
        with pipe:
            pipe.read(100)
        self.assertIn(b"the capture is incomplete", run.stderr.read())
        self.assertEqual(run.wait(60), 125)


class Congestion(trouble.TroubleTest):
    config = trouble.SMALL_TRIO

    def burst(self, sender, messages):
        """Start sending to node 0."""
        port = 18700 + sender.index
        command = f"{BURST} -q 64 -n {messages} -p {port}"
        self.serve(self.nodes[0], command, port)
        return sender.start(f"{command} node0")

    def slow_down(self, node):
        """Each filter costs its QEMU a system call for each frame."""
        for name in (f"slow{number}" for number in range(30)):
            node.qmp("object-add", id=name, netdev="net0", file=os.devnull,
                     **{"qom-type": "filter-dump"})
            self.addCleanup(node.qmp, "object-del", id=name)

    def test_incast_on_a_slow_receiver_loses_no_frame(self):
        self.slow_down(self.nodes[0])
        growths = [Growth(node) for node in self.nodes]
        for job in [self.burst(node, 5) for node in self.nodes[1:]]:
            job.wait()
        self.assertGreaterEqual(growths[0]["rx_packets"], 2 * 64 * 5 * 256)
        until(lambda: sum(it["tx_packets"] for it in growths)
              == sum(it["rx_packets"] for it in growths))

    def test_stopped_receiver_fails_only_its_own_connections(self):
        stopped, sender, bystander = self.nodes
        both_ways = [self.start_traffic(sender, [bystander], "--timeout=14"),
                     self.start_traffic(bystander, [sender], "--timeout=14")]
        growth = Growth(stopped)
        burst = self.burst(sender, 1000000)
        until(lambda: growth["rx_packets"] or not burst.running)
        stopped.qemu.send_signal(signal.SIGSTOP)
        self.addCleanup(stopped.kill)
        self.assertIn("Failed status 12", burst.wait(check=False).stderr)
        for traffic in both_ways:
            traffic.wait_for_progress()
            traffic.finish()


documented = partial(manual.block, "networking.md")


@dataclasses.dataclass(frozen=True)
class PlainMachine(Machine):
    """Has its NIC from shell text, and can be run through another command."""

    options: str
    prefix: list[str]

    def _nic(self, link):
        return []

    def argv(self, *arguments):
        return [*self.prefix, "env", f"MAC={network.mac(self.index)}",
                "sh", "-c", f'exec "$@" {self.options}', "sh",
                *super().argv(*arguments)]


class PlainPair(Cluster):
    def __init__(self, *wiring):
        super().__init__(Config(nics=(RXE_FLUSH, RXE_FLUSH),
                                qemu_src=tiers.qemu_source()))
        self._wiring = wiring

    def boot(self, *nodes):
        for node, (options, prefix) in zip(nodes, self._wiring):
            node.machine = PlainMachine(**vars(node.machine), options=options,
                                        prefix=prefix)
            super().boot(node)


class PlainQemu(StockTest):
    def setUp(self):
        """Each test boots guests of its own."""

    def check_pair(self, *wiring):
        with PlainPair(*wiring) as cluster:
            self.server, self.client = cluster
            self.rping(self.server, self.client)
            self.rping(self.client, self.server)
            self.perftest("ib_write_bw", 65536, "-m 4096")
            cluster.check()

    def test_socket_with_the_listener_started_last(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        prefix = ["env", f"SOCKET={folder}/link"]
        self.check_pair((documented("reconnect-ms"), prefix),
                        (documented("server=on"), prefix))

    def new_host(self, *unshare):
        """Return the process that holds a new network namespace."""
        holder = self.enterContext(subprocess.Popen(
            [*unshare, "--net", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        if not holder.stdout.readline():
            self.skipTest("this user cannot make namespaces")
        return holder.pid

    @staticmethod
    def enter(pid):
        return ["nsenter", f"--target={pid}", "--user", "--net",
                "--preserve-credentials"]

    def configure(self, pid, script):
        subprocess.run([*self.enter(pid), "sh", "-ec", script], check=True,
                       env={"PATH": process.SYSTEM_PATH, "OWNER": "root"})

    def test_two_hosts_with_bridges(self):
        if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
            self.skipTest("this user cannot open /dev/net/tun")
        host.require(["iproute2"])
        first = self.new_host("unshare", "--map-root-user")
        second = self.new_host(*self.enter(first), "unshare")
        self.configure(first, "ip link add eth1 type veth peer name eth1 "
                       f"netns {second}")
        for pid in (first, second):
            self.configure(pid, documented("type bridge"))
        self.check_pair(*((documented("-netdev tap"), self.enter(pid))
                          for pid in (first, second)))
