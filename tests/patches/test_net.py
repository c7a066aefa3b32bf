# SPDX-License-Identifier: GPL-2.0-or-later
"""The netdevs on stream sockets. A hub joins the one under test to another."""

import fcntl
import random
import socket
import struct
import termios

from .machine import PATIENCE, MachineTest, until

_LARGE = bytes(range(256)) * 250
_FLOOD = 200  # such frames are more than TCP's buffers hold
_LAST = b"last" * 16


def _framed(frame):
    return struct.pack("!I", len(frame)) + frame


def _deliver(data, ours, theirs):
    """Write to a socketpair, and wait until QEMU has read it all."""
    ours.sendall(data)
    until(lambda: not any(fcntl.ioctl(theirs, termios.FIONREAD, bytes(4))),
          "QEMU to read the frames")


class Listener:
    """Tests of `netdev`, which listens for its peer."""

    def setUp(self):
        super().setUp()
        self.source = tuple(map(self.enterContext, socket.socketpair()))
        ours, theirs = self.source
        ours.settimeout(PATIENCE)
        # Bound but not listening, it keeps the port for QEMU.
        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.address = holder.getsockname()
        self.machine.launch(
            "-netdev", "stream,id=source,server=off,addr.type=fd,"
            f"addr.str={theirs.fileno()}",
            "-netdev", self.netdev.format(*self.address),
            "-netdev", "hubport,id=in,hubid=0,netdev=source",
            "-netdev", "hubport,id=out,hubid=0,netdev=tested",
            # With this port, the hub never holds the source back.
            "-netdev", "hubport,id=sink,hubid=0",
            fds=[theirs.fileno()])
        self.machine.start("hlt")

    def connect(self):
        peer = self.enterContext(socket.socket())
        peer.settimeout(PATIENCE)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        until(lambda: not peer.connect_ex(self.address), "QEMU to listen")
        until(lambda: self.is_connected(peer), "QEMU to accept")
        return peer

    def is_connected(self, peer):
        return f":{peer.getsockname()[1]}" in self.machine.hmp("info network")

    def send(self, frames):
        _deliver(b"".join(map(_framed, frames)), *self.source)

    def receive(self, peer):
        """Return all that has been sent to it, and not dropped."""
        self.send([_LAST])
        frames = []
        with peer.makefile("rb") as stream:
            while _LAST not in frames[-1:]:
                size, = struct.unpack("!I", stream.read(4))
                self.assertLessEqual(size, len(_LARGE))
                frames.append(stream.read(size))
        return frames[:-1]

    def test_monitor_answers_while_the_peer_does_not_read(self):
        self.connect()
        self.send([_LARGE] * _FLOOD)
        self.assertEqual(self.machine.status(), "running")

    def test_slow_peer_gets_every_frame(self):
        seeded = random.Random(1)
        frames = [seeded.randbytes(seeded.choice([60, 61, 4200, len(_LARGE)]))
                  for _ in range(4 * _FLOOD)]
        peer = self.connect()
        self.send(frames)
        self.assertTrue(self.receive(peer) == frames)

    def test_stop_cuts_no_frame(self):
        peer = self.connect()
        self.send([_LARGE] * _FLOOD)
        self.machine.qmp("stop")
        self.machine.qmp("cont")
        self.assertTrue(set(self.receive(peer)) == {_LARGE})

    def test_next_peer_gets_frames(self):
        with self.connect():
            self.send([_LARGE] * _FLOOD)
        self.assertTrue(set(self.receive(self.connect())) <= {_LARGE})


class Socket(Listener, MachineTest):
    netdev = "socket,id=tested,listen={}:{}"


class Stream(Listener, MachineTest):
    netdev = ("stream,id=tested,server=on,addr.type=inet,addr.host={},"
              "addr.port={}")


class Closed(MachineTest):
    def enable_receiver(self):
        """Have the RTL8139 in slot 4 take any frame into its 8 KiB ring."""
        config, ports = 0x80000000 | 4 << 11, 0xc000
        for size, port, value in [
                ("w", 0xcf8, config | 0x10), ("w", 0xcfc, ports),  # BAR 0
                ("w", 0xcf8, config | 0x04), ("w", 0xcfc, 1),  # I/O space
                ("b", ports + 0x37, 0x08), ("w", ports + 0x44, 1)]:
            self.machine.hmp(f"o /{size} {port} {value}")

    def test_frame_outlasts_its_stream(self):
        machine = self.machine
        ours, theirs = map(self.enterContext, socket.socketpair())
        ours.settimeout(PATIENCE)
        machine.launch("-S", "-netdev", "stream,id=tested,server=off,"
                       f"addr.type=fd,addr.str={theirs.fileno()}",
                       "-device", "rtl8139,netdev=tested,addr=4,romfile=",
                       fds=[theirs.fileno()])
        self.enable_receiver()
        _deliver(2 * _framed(_LARGE[:5000]), ours, theirs)
        theirs.close()
        ours.shutdown(socket.SHUT_WR)
        # One frame fits. QEMU then reads again, and finds the end.
        machine.qmp("cont")
        self.assertEqual(ours.recv(1), b"")
        machine.qmp("stop")  # purges the other frame
        self.assertEqual(machine.status(), "paused")
