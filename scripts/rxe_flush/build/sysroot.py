# SPDX-License-Identifier: GPL-2.0-or-later
"""Compiling with the guest's own toolchain, on the host's CPU."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import cache
from ..paths import Snapshot, snapshot, write_snapshot
from ..step import Step
from .image import Image

WARNINGS = ["-Wall", "-Wextra", "-Werror"]
CFLAGS = ["-O2", "-D_GNU_SOURCE", "-Iinclude", *WARNINGS]

_BIND_NULL = 'mount --bind /dev/null "$0/dev/null" && exec "$@"'


@dataclass(frozen=True)
class Workspace:
    """A copy of some of the checkout's files, inside the guest's root."""

    step: Step
    root: Path
    folder: Path

    @property
    def inner_folder(self) -> Path:
        return "/" / self.folder.relative_to(self.root)

    def run(self, *argv: str | Path) -> None:
        self.step.run(*_privilege(self.root), "chroot", self.root, "env",
                      "--chdir", self.inner_folder, "--unset=TMPDIR", *argv)


def _privilege(root: Path) -> list[str | Path]:
    """Provide /dev/null, and return what must go before `chroot`.

    Root in a container may make devices but not namespaces. For other users
    it is the other way round.
    """
    null = root / "dev/null"
    if os.geteuid() != 0:
        null.touch()
        return ["unshare", "--map-root-user", "--mount", "sh", "-c",
                _BIND_NULL, root]
    with contextlib.suppress(FileExistsError):
        os.mknod(null, stat.S_IFCHR | 0o666, os.makedev(1, 3))
    return []


@contextlib.contextmanager
def workspace(step: Step, image: Image,
              files: Snapshot) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(dir=image.root / "tmp") as name:
        write_snapshot(files, Path(name))
        yield Workspace(step, image.root, Path(name))


def program(image: Image, name: str, paths: Sequence[Path],
            flags: Sequence[str] = ()) -> Path:
    """Build a guest program from the checkout's C files and headers."""
    files = snapshot(paths)

    def make(out: Path) -> None:
        sources = [name for name in files if name.endswith(".c")]
        with (Step(f"compiling {name}", f"program-{name}") as step,
              workspace(step, image, files) as space):
            space.run("gcc", *CFLAGS, "-o", "program", *sources, *flags)
            shutil.copy(space.folder / "program", out / name)

    key = cache.digest(image.identity, CFLAGS, list(flags), files)
    return cache.artifact(f"program-{name}.bin", key, make) / name
