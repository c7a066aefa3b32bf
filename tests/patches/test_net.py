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


class Listener:
    """Tests of `netdev`, which listens for its peer."""

    def setUp(self):
        super().setUp()
        self.source, theirs = map(self.enterContext, socket.socketpair())
        self.source.settimeout(PATIENCE)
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
        self.source.sendall(b"".join(map(_framed, frames)))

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


class Deleted(MachineTest):
    def test_frame_outlasts_its_stream(self):
        """With no driver the NIC takes nothing, until "stop" purges it."""
        machine = self.machine
        ours, theirs = map(self.enterContext, socket.socketpair())
        machine.launch("-netdev", "stream,id=tested,server=off,addr.type=fd,"
                       f"addr.str={theirs.fileno()}",
                       "-device", "e1000,netdev=tested,romfile=",
                       fds=[theirs.fileno()])
        ours.sendall(_framed(_LAST))
        until(lambda: not any(fcntl.ioctl(theirs, termios.FIONREAD, bytes(4))),
              "QEMU to read the frame")
        machine.qmp("netdev_del", id="tested")
        machine.qmp("stop")
        self.assertEqual(machine.status(), "paused")
