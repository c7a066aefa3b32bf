# SPDX-License-Identifier: GPL-2.0-or-later
"""Memory to share with QEMU.

A Python that is built to run on old systems, as conda-forge's is, has no
os.memfd_create and none of its constants. So this asks the kernel itself.
"""

import ctypes
import fcntl
import os

from . import arch

_MFD_CLOEXEC = 1
_MFD_ALLOW_SEALING = 2
_F_ADD_SEALS = 1033
_F_SEAL_SHRINK = 2


def create(name: str, size: int) -> int:
    """Return the descriptor of zeroed memory that nobody can shrink."""
    fd: int = ctypes.CDLL(None, use_errno=True).syscall(
        ctypes.c_long(arch.SYS_MEMFD_CREATE), name.encode(),
        _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if fd < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), f"memfd:{name}")
    try:
        os.ftruncate(fd, size)
        fcntl.fcntl(fd, _F_ADD_SEALS, _F_SEAL_SHRINK)
    except OSError:
        os.close(fd)
        raise
    return fd
