# SPDX-License-Identifier: GPL-2.0-or-later
"""The switch, with sockets for nodes."""

import contextlib
import os
import select
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rxe_flush.build import switch
from rxe_flush.errors import Error
from rxe_flush.vm.config import MIB, RXE_FLUSH, Config
from rxe_flush.vm.network import Network

from .support import LauncherTest

SECONDS = 60
EVERYONE = 0xffffffffffff
LONGEST = 68 * 1024
# More frames than all the buffers between two nodes hold
FLOOD = 16 * MIB // 4096


def frame(to, sender, number=0, size=4096):
    head = (to.to_bytes(6, "big") + sender.to_bytes(6, "big")
            + number.to_bytes(4, "big"))
    return head.ljust(size, bytes([number % 251]))


def flood(to, sender, count=FLOOD):
    return [frame(to, sender, number) for number in range(count)]


def wire(*frames):
    return b"".join(struct.pack(">I", len(it)) + it for it in frames)


class End:
    """What a node's QEMU does with its cable."""

    def __init__(self, cable):
        self.socket = socket.socket(fileno=os.dup(cable.plug()))
        self.socket.settimeout(SECONDS)

    def send(self, *frames):
        self.socket.sendall(wire(*frames))

    def read(self, size):
        data = b""
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data))):
                raise EOFError
            data += more
        return data

    def take(self, count=1):
        return [self.read(*struct.unpack(">I", self.read(4)))
                for _ in range(count)]


class SwitchTest(LauncherTest):
    @classmethod
    def setUpClass(cls):
        cls.program = switch.program()

    def start(self, nodes, pcap=None):
        """Return the nodes' ends. Node K has made address K known."""
        self.threads = self.enterContext(ThreadPoolExecutor(nodes))
        self.network = Network(Config(nics=(RXE_FLUSH,) * nodes, pcap=pcap),
                               self.program, self.folder)
        self.ends = [End(cable) for cable in self.network.cables]
        self.addCleanup(self.finish)
        for index in range(nodes):
            self.assert_reaches_all(index, frame(EVERYONE, index))
        return self.ends

    def finish(self):
        """Return what the user is told."""
        for end in self.ends:
            end.socket.close()
        self.network.close()
        return self.messages.getvalue()

    def assert_reaches_all(self, index, sent):
        self.ends[index].send(sent)
        for end in self.ends:
            if end is not self.ends[index]:
                self.assertEqual(end.take(), [sent])

    def assert_nothing_else_came_from(self, index):
        self.assert_reaches_all(index, frame(EVERYONE, index, 12345))

    def assert_same(self, got, sent):
        self.assertTrue(got == sent, "frames were lost, changed or reordered")


class Forwarding(SwitchTest):
    def test_unicast_goes_only_to_its_port(self):
        a, b, _ = self.start(3)
        self.assert_reaches_all(1, frame(EVERYONE, 101))
        a.send(frame(1, 0), frame(101, 0), frame(0, 0))
        self.assertEqual(b.take(2), [frame(1, 0), frame(101, 0)])
        self.assert_nothing_else_came_from(0)
        self.assert_nothing_else_came_from(1)

    def test_unknown_and_group_addresses_are_flooded(self):
        self.start(3)
        self.assert_reaches_all(0, frame(77, 0))
        group = 0x01005e000001
        self.assert_reaches_all(1, frame(EVERYONE, group))
        self.assert_reaches_all(0, frame(group, 0))

    def test_address_follows_a_migration(self):
        _, b, c = self.start(3)
        self.assert_reaches_all(2, frame(EVERYONE, 0))
        b.send(frame(0, 1))
        self.assertEqual(c.take(), [frame(0, 1)])
        self.assert_nothing_else_came_from(1)

    def test_more_addresses_than_the_table_holds(self):
        a, b, _ = self.start(3)
        b.send(*(frame(100 + n, 100 + n, size=60) for n in range(5000)))
        self.assert_nothing_else_came_from(1)
        sent = [frame(100 + n, 0, size=60) for n in range(5000)]
        a.send(*sent)
        self.assert_same(b.take(len(sent)), sent)

    def test_frames_of_any_size_in_any_pieces(self):
        a, b, _ = self.start(3)
        sent = [frame(1, 0)[:14], *(frame(1, 0, size, size) for size in (
            60, 34811, 34812, 34813, *[LONGEST] * 40, 61))]
        stream = wire(*sent)
        for byte in stream[:100]:
            a.socket.sendall(bytes([byte]))
        sending = self.threads.submit(a.socket.sendall, stream[100:])
        self.assert_same(b.take(len(sent)), sent)
        sending.result()

    def test_new_qemu_starts_at_the_start_of_a_frame(self):
        a, b, _ = self.start(3)
        sending = self.threads.submit(a.send, *flood(1, 0))
        b.read(1001)
        self.network.cables[1].unplug()
        sending.result()
        self.network.cables[1].plug()
        a.send(frame(1, 0, FLOOD))
        while (got := b.take()[0]) != frame(1, 0, FLOOD):
            self.assertEqual(got, frame(1, 0, int.from_bytes(got[12:16])))


class Congestion(SwitchTest):
    def test_slow_receiver_holds_the_sender_back(self):
        a, b, _ = self.start(3)
        sent, got = flood(1, 0), []
        unsent = memoryview(wire(*sent))
        # The receiver reads only while the sender cannot write.
        while unsent:
            if select.select([], [a.socket], [], 0.002)[1]:
                unsent = unsent[a.socket.send(unsent):]
            else:
                got += b.take(16)
        self.assertGreater(len(got), FLOOD / 2)
        self.assert_same(got + b.take(FLOOD - len(got)), sent)
        self.assertEqual(self.finish(), "")

    def test_incast_from_the_most_nodes(self):
        target, *senders = self.start(32)
        sent = {index: flood(0, index, 256) for index in range(1, 32)}
        for end, frames in zip(senders, sent.values()):
            self.threads.submit(end.send, *frames)
        got = {index: [] for index in sent}
        for it in target.take(31 * 256):
            got[it[11]].append(it)
        self.assert_same(got, sent)
        self.assertEqual(self.finish(), "")

    def test_light_sender_does_not_wait_behind_a_heavy_one(self):
        a, b, c = self.start(3)
        a.send(*flood(1, 0, 500), frame(2, 0))
        c.take()
        c.send(frame(1, 2), frame(0, 2))
        a.take()
        self.assertLess(b.take(501).index(frame(1, 2)), 400)

    def test_ring_of_full_queues_does_not_deadlock(self):
        ends = self.start(3)
        sent = [flood((index + 1) % 3, index) for index in range(3)]
        for end, frames in zip(ends, sent):
            self.threads.submit(end.send, *frames)
        got = [[end.take()[0] for end in ends] for _ in range(FLOOD)]
        for index in range(3):
            self.assert_same([row[index] for row in got], sent[index - 1])

    def test_stalled_port_holds_up_nobody_and_its_losses_are_counted(self):
        a, b, c = self.start(3)
        sent = flood(1, 0)
        a.send(*sent, frame(2, 0))
        self.assertEqual(c.take(), [frame(2, 0)])
        got = b.take(500)
        # Now that it reads again, it loses no more.
        again = [frame(1, 0, FLOOD + number) for number in range(FLOOD)]
        self.threads.submit(a.send, *again)
        while got[-1] != again[-1]:
            got += b.take()
        kept = len(got) - FLOOD
        self.assert_same(got, sent[:kept] + again)
        self.assertEqual(self.finish(), "rxe-flush: frames dropped because "
                         f"node1 took none for 1000 ms: {FLOOD - kept}\n")


class BadInput(SwitchTest):
    def test_incomplete_frames_are_counted(self):
        a, *_ = self.start(3)
        a.send(b"", b"\xff" * 13)
        self.assert_nothing_else_came_from(0)
        a.socket.sendall(wire(frame(1, 0))[:100])
        self.assertIn("node0 sent them incomplete: 3\n", self.finish())

    def test_impossible_length_is_an_error(self):
        for length in (LONGEST + 1, 0xffffffff):
            _, b, _ = self.start(3)
            b.socket.sendall(struct.pack(">I", length))
            with self.assertRaisesRegex(
                    Error, f"node1 sent a frame of {length} bytes"):
                self.finish()


class Capture(SwitchTest):
    def captured(self):
        data = (self.folder / "a, b.pcap").read_bytes()
        self.assertEqual(struct.unpack_from("=IHH8xII", data),
                         (0xa1b2c3d4, 2, 4, LONGEST, 1))
        frames, at = [], 24
        while at < len(data):
            stored, length = struct.unpack_from("=8xII", data, at)
            self.assertEqual(stored, length)
            frames.append(data[at + 16:at + 16 + length])
            at += 16 + length
        return frames

    def test_holds_each_frame_once_by_the_time_it_arrives(self):
        a, b, _ = self.start(3, self.folder / "a, b.pcap")
        sent = [frame(0, 0), frame(1, 0, size=LONGEST), frame(1, 0, size=60)]
        a.send(*sent)
        b.take(2)
        self.assert_same(self.captured(),
                         [*(frame(EVERYONE, k) for k in range(3)), *sent])

    def test_holds_loopback_up_to_the_last_frame(self):
        only, = self.start(1, self.folder / "a, b.pcap")
        only.send(*flood(0, 0))
        self.assertEqual(self.finish(), "")
        self.assert_same(self.captured()[1:], flood(0, 0))

    def test_full_disk_is_an_error(self):
        network = Network(Config(pcap=Path("/dev/full")), self.program,
                          self.folder)
        with self.assertRaisesRegex(Error, "capture is incomplete.*No space"):
            network.close()

    def test_failure_part_way_is_an_error(self):
        reader, writer = os.pipe()
        only, = self.start(1, Path(f"/dev/fd/{writer}"))
        os.close(writer)
        os.close(reader)
        with contextlib.suppress(ConnectionError):
            only.send(*flood(0, 0))
        with self.assertRaisesRegex(Error, "capture is incomplete"):
            self.finish()
