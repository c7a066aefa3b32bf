# SPDX-License-Identifier: GPL-2.0-or-later
"""The ways of joining guests in docs/networking.md, and captures."""

import dataclasses
import itertools
import os
import subprocess
import tempfile
from functools import partial

from rxe_flush import host, process
from rxe_flush.testing import manual, tiers
from rxe_flush.vm import network
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.cmdline import Machine
from rxe_flush.vm.config import RXE_FLUSH, Config

from . import harness
from .stock import StockTest

# The opcodes of the base transport header
SEND_ONLY, WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST = 0x04, 0x06, 0x07, 0x08
READ, READ_FIRST, READ_MIDDLE, READ_LAST = 0x0c, 0x0d, 0x0e, 0x0f
ACK, ATOMIC_ACK, FETCH_ADD, UD_SEND_ONLY = 0x11, 0x12, 0x14, 0x64


class Hub(StockTest):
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
