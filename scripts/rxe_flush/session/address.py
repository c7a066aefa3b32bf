# SPDX-License-Identifier: GPL-2.0-or-later
"""Where the guests of each name are found."""

import contextlib
import fcntl
import os
import socket
from collections.abc import Iterator

from .. import cache
from ..errors import Error, UsageError
from ..paths import cache_dir

DEFAULT = "default"
_ENDING = ".socket"


@contextlib.contextmanager
def _folder() -> Iterator[str]:
    """Lock this user's folder, and give it a path that fits an address."""
    folder = cache.area("guests") / str(os.geteuid())
    folder.mkdir(mode=0o700, exist_ok=True)
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if (status := os.fstat(fd)).st_uid != os.geteuid():
            raise Error(f"{folder} belongs to another user")
        if status.st_mode & 0o077:
            os.fchmod(fd, 0o700)
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield f"/proc/self/fd/{fd}"
    finally:
        os.close(fd)


def _connect(path: str) -> socket.socket | None:
    """A killed launcher takes its guests with it, and leaves only this."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(path)
        return connection
    except ConnectionRefusedError:
        os.unlink(path)
    except FileNotFoundError:
        pass
    connection.close()
    return None


def connect(name: str) -> socket.socket | None:
    if not cache_dir().exists():
        return None
    with _folder() as folder:
        return _connect(f"{folder}/{name}{_ENDING}")


def is_up(name: str) -> bool:
    if connection := connect(name):
        connection.close()
    return bool(connection)


def names() -> list[str]:
    with _folder() as folder:
        found = [name.removesuffix(_ENDING) for name in os.listdir(folder)]
    return sorted(filter(is_up, found))


def listen(name: str) -> socket.socket:
    with _folder() as folder:
        path = f"{folder}/{name}{_ENDING}"
        if other := _connect(path):
            other.close()
            raise UsageError(
                f"guests named {name} are up already; choose another --name, "
                f"or end them with: rxe-flush down --name {name}")
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path)
        listener.listen(socket.SOMAXCONN)
        return listener
