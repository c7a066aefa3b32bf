# SPDX-License-Identifier: GPL-2.0-or-later
"""The files behind the guests' NVDIMMs."""

import fcntl
import os
import tempfile
from pathlib import Path

from ..errors import Error
from .config import (DEFAULT_PMEM_SIZE, MIB, PMEM_ALIGNMENT, PMEM_RANGE,
                     format_size)

# Linux marks a device-DAX namespace with an info block.
_SIGNATURE = b"NVDIMM_DAX_INFO\0"
_SIGNATURE_OFFSET = 4096


class PmemFile:
    """A backing file, made if absent and locked while it is open."""

    def __init__(self, path: Path, size: int | None) -> None:
        self.path = path
        if not path.exists():
            _create(path, size or DEFAULT_PMEM_SIZE)
        self._file = path.open("r+b", buffering=0)
        try:
            self._lock()
            self.size = path.stat().st_size
            self._validate(size)
        except BaseException:
            self._file.close()
            raise

    @property
    def formatted(self) -> bool:
        return os.pread(self._file.fileno(), len(_SIGNATURE),
                        _SIGNATURE_OFFSET) == _SIGNATURE

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"{self.path} is in use by another "
                        "rxe-flush") from None

    def _validate(self, wanted: int | None) -> None:
        low, high = PMEM_RANGE
        if not low <= self.size <= high or self.size % PMEM_ALIGNMENT:
            problem = f"has {format_size(self.size)}, which no NVDIMM has"
        elif wanted not in (None, self.size):
            problem = (f"has {format_size(self.size)}, not the size that "
                       "--pmem-size gives")
        elif not self.formatted and not self._is_blank():
            problem = "holds data but no device-DAX namespace"
        else:
            return
        raise Error(f"{self.path} {problem}; it was left as it is")

    def _is_blank(self) -> bool:
        zeros = bytes(MIB)
        return all(os.pread(self._file.fileno(), MIB, offset) == zeros
                   for offset in range(0, self.size, MIB))


def _create(path: Path, size: int) -> None:
    """Make the file whole or not at all.

    Its space is reserved, as a guest that stored into a hole on a full disk
    would kill QEMU.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".") as new:
            os.posix_fallocate(new.fileno(), 0, size)
            os.link(new.name, path)
    except OSError as error:
        if not path.exists():
            raise Error(f"cannot make {path} ({format_size(size)}): "
                        f"{error.strerror}") from None
