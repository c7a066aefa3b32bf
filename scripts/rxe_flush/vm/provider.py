# SPDX-License-Identifier: GPL-2.0-or-later
"""Which provider the guests' libibverbs drives the device with."""

import os

from . import folders
from .config import Config

_LIBRARIES = ["lib*", "usr/lib*", "usr/local/lib*", "usr/lib/*-linux-*",
              "usr/local/lib/*-linux-*", "opt/*/lib*"]
_PROVIDERS = ["libibverbs/librxe-rdmav*.so", "librxe-rdmav*.so"]


def warning(config: Config) -> str | None:
    """Only a warning, as a program may bring an rdma-core of its own."""
    if not (root := config.root):
        return None
    env = folders.environment(config)
    named = env.get("LD_LIBRARY_PATH", "").split(":")
    if prefix := env.get("CONDA_PREFIX"):
        named.append(f"{prefix}/lib")
    places = [*(path for pattern in _LIBRARIES
                for path in root.glob(pattern)),
              *(root / name.lstrip("/") for name in named)]
    if any(any(folder.glob(pattern)) for folder in places
           for pattern in _PROVIDERS if os.access(folder, os.R_OK | os.X_OK)):
        return None
    return (f"{root} has no rxe provider (librxe-rdmav*.so), without which "
            "libibverbs finds no device; install ibverbs-providers on Debian "
            "or Ubuntu, libibverbs on Fedora or RHEL, or else rdma-core")
