# SPDX-License-Identifier: GPL-2.0-or-later
"""Keeping each run's changes to the shares from the user and the next run.

A share is frozen, which costs nothing, until a run tries to change it. From
then on the runs get a copy, in which what each has changed is put back.
"""

import dataclasses
import os
import shutil
import subprocess
from collections.abc import Collection, Iterable
from pathlib import Path, PurePath

from .. import process
from ..errors import Error
from ..vm import folders
from ..vm.config import Config, Mount


class Copies:
    def __init__(self, config: Config, scratch: Path) -> None:
        self._config = config
        self._scratch = scratch
        self._copies: dict[Path, Path] = {}

    @property
    def sources(self) -> list[Path]:
        """The user's folders that have been copied."""
        return list(self._copies)

    def applied_to(self, config: Config) -> Config:
        def of(source: Path) -> Path:
            return self._copies.get(source, source)

        return dataclasses.replace(
            config, share=config.share and of(config.share),
            mounts=tuple(Mount(of(it.source), it.target)
                         for it in config.mounts),
            frozen=tuple(it.source for it in config.shares
                         if it.source not in self._copies))

    def add(self, sources: Iterable[Path]) -> None:
        for source in sources:
            copy = self._scratch / f"share{len(self._copies)}"
            _copy(source, copy)
            self._copies[source] = copy

    def undo(self, changed: Collection[str]) -> set[Path]:
        """Take TAG/PATH of each change, and return the shares that refused."""
        mounts, refused = folders.tagged(self._config), set()
        paths = set(map(PurePath, changed))
        for path in paths:
            tag, *names = path.parts
            source = mounts[tag].source
            if not (copy := self._copies.get(source)):
                refused.add(source)
            elif not names:
                shutil.copystat(source, copy)
            # Only a changed folder can have become a link to somewhere else.
            elif paths.isdisjoint(list(path.parents)[:-2]):
                remove(copy.joinpath(*names))
                if os.path.lexists(original := source.joinpath(*names)):
                    _copy(original, copy.joinpath(*names))
        return refused


def remove(path: Path) -> None:
    """Follow no link, and mind no folder's mode."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for folder, subfolders, _ in os.walk(path):
        for subfolder in (Path(folder, name) for name in subfolders):
            if not subfolder.is_symlink():
                subfolder.chmod(0o700)
    shutil.rmtree(path)


def _copy(source: Path, destination: Path) -> None:
    result = subprocess.run(
        [process.tool("cp"), "--archive", "--reflink=auto",
         "--no-target-directory", source, destination],
        capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise Error(f"the command changes {source}, so each run needs a copy "
                    f"of it: {result.stderr.strip().splitlines()[0]}")
