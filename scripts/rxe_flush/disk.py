# SPDX-License-Identifier: GPL-2.0-or-later
"""Naming the file when its disk is full.

A failed write does not say which file it was for, and QEMU drops what does not
fit in a log without a word.
"""

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .errors import DiskFull, Error
from .paths import cache_dir

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_ROOM_NEEDED = 64 << 10


def check(*paths: Path | None) -> None:
    """Raise if the disk of one of these files or folders takes no more.

    Only writing tells, as there are quotas, and blocks that root alone gets.
    """
    for path in (path.resolve() for path in paths
                 if path and (path.is_file() or path.is_dir())):
        folder = path if path.is_dir() else path.parent
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                os.posix_fallocate(file.fileno(), 0, _ROOM_NEEDED)
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise _full(path, error) from None


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """For code that writes to this file or folder, itself or by a program."""
    try:
        yield
    except OSError as error:
        name = error.filename2 or error.filename
        if error.errno in _NO_ROOM:
            raise _full(Path(name or path).resolve(), error) from None
        if error.errno and not name:
            error.filename = str(path.resolve())
        raise
    except DiskFull:
        raise
    except Error as error:
        try:
            check(path)
        except DiskFull as full:
            raise DiskFull(f"{full}\n  which led to: {error}") from None
        raise


def of_descriptor(fd: int) -> Path:
    return Path(f"/proc/self/fd/{fd}")


def _full(path: Path, error: OSError) -> DiskFull:
    remedy = ("; free some space, or set RXE_FLUSH_CACHE"
              if path.is_relative_to(cache_dir()) else "")
    return DiskFull(f"cannot write {path}: {error.strerror}{remedy}")
