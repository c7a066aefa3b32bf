# SPDX-License-Identifier: GPL-2.0-or-later
"""The files behind the guests' NVDIMMs."""

import contextlib
import errno
import fcntl
import mmap
import os
import re
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from .. import disk, process
from ..errors import Error
from ..paths import reopening
from .config import (DEFAULT_PMEM_SIZE, DEVDAX, FSDAX, MIB, PMEM_ALIGNMENT,
                     PMEM_RANGE, Config, format_size)

# Linux marks a namespace with an info block.
_MODES = {b"NVDIMM_DAX_INFO\0": DEVDAX, b"NVDIMM_PFN_INFO\0": FSDAX}
_SIGNATURE_SIZE = 16
_SIGNATURE_OFFSET = 4096
_DATA_OFFSET_FIELD = _SIGNATURE_OFFSET + 56
_INFO_END = _SIGNATURE_OFFSET + 4096


def path_of(folder: Path, node: int) -> Path:
    return folder / f"node{node}.pmem"


def mode_of(path: Path) -> str | None:
    """Return the mode of the file's namespace, if it has one."""
    with path.open("rb", buffering=0) as file:
        return _MODES.get(os.pread(file.fileno(), _SIGNATURE_SIZE,
                                   _SIGNATURE_OFFSET))


class PmemFile:
    """A backing file, made if absent and locked while it is open."""

    def __init__(self, path: Path, size: int | None, mode: str | None = None,
                 read_only: bool = False) -> None:
        self.path = path
        self._new_mode = mode or DEVDAX
        if not path.exists():
            _create(path, size or DEFAULT_PMEM_SIZE)
        self._file = path.open("rb" if read_only else "r+b", buffering=0)
        try:
            self._lock()
            self.size = path.stat().st_size
            self._validate(size, mode)
            if not read_only:
                self._reserve()
        except BaseException:
            self._file.close()
            raise

    @property
    def handle(self) -> Path:
        return reopening(self._file)

    @property
    def saved(self) -> Path:
        """Where a working copy has the copy that it goes back to."""
        return self.path.with_suffix(".saved")

    @property
    def mode(self) -> str:
        return mode_of(self.handle) or self._new_mode

    @property
    def formatted(self) -> bool:
        """Whether it has a namespace, and for fsdax something in that."""
        return bool(mode_of(self.handle)) and (
            self.mode == DEVDAX or not self._is_blank(self.data_offset))

    @property
    def device(self) -> str:
        return "/dev/dax0.0" if self.mode == DEVDAX else "/dev/pmem0"

    @property
    def data_offset(self) -> int:
        """Where the guest's device starts in the file."""
        return int.from_bytes(
            os.pread(self._file.fileno(), 8, _DATA_OFFSET_FIELD), "little")

    def restore(self, saved: Path, keep_data: bool) -> None:
        """Go back to a copy, or only to its namespace's metadata.

        That holds the guest kernel's `struct page`s, so it belongs with the
        RAM of the same moment.
        """
        if keep_data:
            _copy("dd", f"if={saved}", f"of={self.handle}", "bs=1M",
                  f"count={self.data_offset}", "iflag=count_bytes",
                  "conv=notrunc", "status=none")
        else:
            copy_sparsely(saved, self.handle)
            self._reserve()

    def copy_data(self, destination: Path) -> None:
        """Copy all but holes, and what a guest rebuilds when it boots."""
        fd = self._file.fileno()
        with (disk.writing(destination),
              mmap.mmap(fd, 0, prot=mmap.PROT_READ) as source,
              destination.open("wb") as copy):
            # Holes that were read ahead would count as data the next time.
            source.madvise(mmap.MADV_RANDOM)
            copy.truncate(self.size)
            for start, end in (0, _INFO_END), *_extents(fd, self.data_offset):
                copy.seek(start)
                for at in range(start, end, MIB):
                    copy.write(source[at:min(at + MIB, end)])

    def checksum(self) -> int:
        """Return one that is the same however its zeros are stored."""
        fd, zeros, total = self._file.fileno(), bytes(MIB), 0
        for offset in sorted({at for start, end in _extents(fd, 0) for at
                              in range(start - start % MIB, end, MIB)}):
            if (data := os.pread(fd, MIB, offset)) != zeros:
                total = zlib.crc32(data, zlib.crc32(b"%d" % offset, total))
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)  # see _is_blank
        return total

    def close(self) -> None:
        with disk.writing(self.path), self._file:
            if self._file.writable():
                os.fsync(self._file.fileno())

    def _lock(self) -> None:
        kind = fcntl.LOCK_EX if self._file.writable() else fcntl.LOCK_SH
        try:
            fcntl.flock(self._file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"{self.path} is in use by another "
                        "rxe-flush") from None

    def _reserve(self) -> None:
        """A store into a hole would kill QEMU, were the disk full by then."""
        holes = self.size - self.path.stat().st_blocks * 512
        try:
            # An allocation that fails would still take all that is left.
            if holes > shutil.disk_usage(self.path).free:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.posix_fallocate(self._file.fileno(), 0, self.size)
        except OSError as error:
            raise Error(f"{self.path} is sparse, and its "
                        f"{format_size(self.size)} cannot be reserved: "
                        f"{error.strerror}") from None

    def _validate(self, wanted: int | None, mode: str | None) -> None:
        low, high = PMEM_RANGE
        if not low <= self.size <= high or self.size % PMEM_ALIGNMENT:
            problem = f"has {format_size(self.size)}, which no NVDIMM has"
        elif wanted not in (None, self.size):
            problem = (f"has {format_size(self.size)}, not the size that "
                       "--pmem-size gives")
        elif mode not in (None, self.mode):
            problem = (f"holds a namespace of mode {self.mode}, not the one "
                       "that --pmem-mode gives")
        elif not mode_of(self.handle) and not self._is_blank():
            problem = "holds data but no devdax or fsdax namespace"
        elif self.mode == FSDAX and not (mode or self.formatted):
            problem = "has no file system yet, which --pmem-mode fsdax makes"
        else:
            return
        raise Error(f"{self.path} {problem}; it was left as it is")

    def _is_blank(self, start: int = 0) -> bool:
        fd, zeros = self._file.fileno(), bytes(MIB)
        blank = all(zeros.startswith(os.pread(fd, MIB, offset))
                    for offset in range(start, self.size, MIB))
        # That cached it in huge pages, each of which a FLUSH would sync whole.
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        return blank


def _extents(fd: int, offset: int) -> Iterator[tuple[int, int]]:
    try:
        while True:
            start = os.lseek(fd, offset, os.SEEK_DATA)
            offset = os.lseek(fd, start, os.SEEK_HOLE)
            yield start, offset
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise


def copy_all(config: Config, folder: Path) -> None:
    """Make working copies of those of the user's files that exist."""
    for index in range(config.nodes):
        path = config.pmem and path_of(config.pmem, index)
        if path and path.exists():
            with contextlib.closing(PmemFile(
                    path, config.pmem_size, config.pmem_mode, read_only=True)):
                copy_sparsely(path, path_of(folder, index))


def copy_sparsely(*paths: Path) -> None:
    """Copy files or folders to the last path, following no link in them."""
    _copy("cp", "--sparse=always", "--recursive", "-H", "--no-preserve=mode",
          "--preserve=timestamps", *paths)


def _copy(tool: str, *arguments: str | Path) -> None:
    result = subprocess.run([process.tool(tool), *arguments], text=True,
                            capture_output=True, errors="replace")
    if result.returncode:
        said = re.sub(r"/proc/\d+/fd/\d+", lambda it: os.path.realpath(it[0]),
                      result.stderr.strip())
        raise Error(f"cannot copy a pmem file: {said}")


def _create(path: Path, size: int) -> None:
    """Make the file whole or not at all."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".") as new:
            os.posix_fallocate(new.fileno(), 0, size)
            os.link(new.name, path)
    except OSError as error:
        if not path.exists():
            raise Error(f"cannot make {path} ({format_size(size)}): "
                        f"{error.strerror}") from None
