# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU's option syntax."""


def option(head: str, /, **settings: object) -> str:
    """Write `head,name=value,...`, with commas in the values kept as text."""
    return ",".join([head, *(f"{name}={str(value).replace(',', ',,')}"
                             for name, value in settings.items())])


def stream_netdev(name: str, fd: int) -> list[str]:
    # As a client, QEMU never blocks on a peer that has stopped reading.
    return ["-netdev", f"stream,id={name},server=off,addr.type=fd,"
            f"addr.str={fd}"]
