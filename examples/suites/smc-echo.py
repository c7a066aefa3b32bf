# SPDX-License-Identifier: GPL-2.0-or-later
"""Echo a stream over an SMC socket: `smc-echo.py PORT BYTES [SERVER]`."""

import ctypes
import random
import socket
import struct
import sys

AF_SMC = 43
NETLINK_GENERIC, REQUEST_WITH_ACK = 16, 5
CONTROLLER, GET_FAMILY, FAMILY_ID, FAMILY_NAME = 16, 3, 1, 2
ADD_UEID, EID_ENTRY = 10, 1


def ask(family, command, attribute, text):
    """Make a generic netlink request, and return the reply's body."""
    value = text.encode() + b"\0"
    body = struct.pack("BBxxHH", command, 1, 4 + len(value), attribute) + value
    body += bytes(-len(body) % 4)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW,
                       NETLINK_GENERIC) as kernel:
        kernel.send(struct.pack("IHH8x", 16 + len(body), family,
                                REQUEST_WITH_ACK) + body)
        return kernel.recv(65536)[16:]


def join_enterprise():
    """SMC uses RoCEv2 only between hosts that have an id in common."""
    attributes = ask(CONTROLLER, GET_FAMILY, FAMILY_NAME,
                     "SMC_GEN_NETLINK")[4:]
    while (header := struct.unpack_from("HHH", attributes))[1] != FAMILY_ID:
        attributes = attributes[header[0] + -header[0] % 4:]
    reply = ask(header[2], ADD_UEID, EID_ENTRY, "TEST".ljust(32))
    assert struct.unpack_from("i", reply) == (0,)


def main(port, size, server=None):
    join_enterprise()
    # Python knows no addresses of this family, which are those of AF_INET.
    fd = ctypes.CDLL(None).socket(AF_SMC, socket.SOCK_STREAM, 0)
    smc = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 0, fd)
    if server:
        data = random.randbytes(int(size))
        smc.connect((server, int(port)))
        smc.sendall(data)
        assert smc.makefile("rb").read() == data
    else:
        smc.bind(("", int(port)))
        smc.listen()
        print("ready", flush=True)
        with smc.accept()[0] as client:
            client.sendall(client.makefile("rb").read(int(size)))


main(*sys.argv[1:])
