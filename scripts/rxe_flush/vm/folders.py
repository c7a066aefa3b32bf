# SPDX-License-Identifier: GPL-2.0-or-later
"""The host's folders that guests see: the shares, and the user's root."""

import os
from pathlib import Path

from .config import SHARE, Config, Mount
from .options import shared_folder

ROOT = "/run/root/merged"  # where a guest has put the user's root together

_9P = "trans=virtio,version=9p2000.L,msize=512000,access=any"
# Only mappings are cached. Reads, writes and names always go to the host.
WRITABLE = f"{_9P},cache=mmap,directio"
READ_ONLY = f"{_9P},ro,cache=loose,ignoreqv,noxattr"

_MAX_LINKS = 40
# What the host's programs need, to be found and to find their libraries.
_INHERITED = """
    CONDA_PREFIX HOME LD_LIBRARY_PATH PATH PYTHONHOME PYTHONPATH VIRTUAL_ENV
""".split()


def tagged(config: Config) -> dict[str, Mount]:
    return {"share" if mount.target == SHARE else f"share{number}": mount
            for number, mount in enumerate(config.shares)}


def qemu_args(config: Config) -> list[str]:
    argv = [word for tag, mount in tagged(config).items()
            for word in shared_folder(tag, mount.source)]
    if config.root:
        argv += shared_folder("root", config.root, readonly="on")
    return argv


def resolve(root: Path, path: Path) -> Path:
    """Follow links as a process would that has this root."""
    done, left, links = Path("/"), list(path.parts), 0
    while left:
        step = Path(os.path.normpath(done / left.pop(0)))
        outside = root / step.relative_to(step.anchor)
        if os.path.islink(outside) and (links := links + 1) <= _MAX_LINKS:
            left[:0] = outside.readlink().parts
        else:
            done = step
    return done


def environment(config: Config) -> dict[str, str]:
    inherited = _INHERITED if config.root == Path("/") else []
    return {name: os.environ[name] for name in inherited
            if name in os.environ} | dict(config.env)
