# SPDX-License-Identifier: GPL-2.0-or-later
"""The host's folders that guests see: the shares, and the user's root."""

import os
from pathlib import Path

from .config import Config, Mount
from .options import option

ASSEMBLY = "/run/root/merged"  # where a guest puts the user's root together
_ENTERED = "/.."  # where it is after that; see step_enter in set-up

_MAX_LINKS = 40
# What the host's programs need, to be found and to find their libraries.
_INHERITED = """
    CONDA_PREFIX HOME LD_LIBRARY_PATH PATH PYTHONHOME PYTHONPATH VIRTUAL_ENV
""".split()


def root_of_commands(config: Config) -> str:
    """Return the path from our image to the root that the user's have."""
    return _ENTERED if config.root else "/"


def tagged(config: Config) -> dict[str, Mount]:
    return {f"share{number}": mount
            for number, mount in enumerate(config.shares)}


def qemu_args(config: Config) -> list[str]:
    argv = [word for tag, mount in tagged(config).items()
            for word in _device(tag, mount.source, **(
                {"frozen": "on"} if mount.source in config.frozen else {}))]
    if config.root:
        argv += _device("root", config.root, readonly="on")
    return argv


def _device(tag: str, path: Path, **settings: str) -> list[str]:
    return ["-device", option("virtio-share-pci", tag=tag, path=path,
                              **settings)]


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
