# SPDX-License-Identifier: GPL-2.0-or-later
"""Keeping each run's changes to the shares from the user and the next run.

A share is frozen, which costs nothing, until a run tries to change it. From
then on the runs get a copy, in which what each has changed is put back.
"""

import dataclasses
import os
import shutil
import stat
import subprocess
from collections.abc import Collection, Iterable
from pathlib import Path

from .. import process
from ..errors import Error
from ..paths import cache_dir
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
            top = self._top(source)
            return self._copies.get(top, top) / source.relative_to(top)

        return dataclasses.replace(
            config, share=config.share and of(config.share),
            mounts=tuple(Mount(of(it.source), it.target)
                         for it in config.mounts),
            frozen=tuple(it.source for it in config.shares
                         if self._top(it.source) not in self._copies))

    def _top(self, source: Path) -> Path:
        """Shares within another are copied with it, and so stay in it."""
        return min(it.source for it in self._config.shares
                   if source.is_relative_to(it.source))

    def add(self, sources: Iterable[Path]) -> None:
        """Make new copies, while no guests are up."""
        for source in sources:
            remove(copy := self._copies.setdefault(
                source, self._scratch / f"share{len(self._copies)}"))
            _copy(source, copy)

    def undo(self, changed: Collection[str]) -> set[Path]:
        """Take TAG/PATH of each change. Return the shares that need a copy."""
        mounts, needy = folders.tagged(self._config), set()
        paths: dict[Path, set[Path]] = {}
        for tag, _, name in (it.partition("/") for it in changed):
            source = mounts[tag].source
            paths.setdefault(self._top(source), set()).add(source / name)
        for top, originals in paths.items():
            if top in self._copies and all(map(self._stands_alone, originals)):
                _put_back(originals, top, self._copies[top])
            else:
                needy.add(top)
        return needy

    def _stands_alone(self, original: Path) -> bool:
        """QEMU holds a share's root open, and a file may have other names."""
        if any(it.source.is_relative_to(original)
               for it in self._config.shares):
            return False
        # The guests' root may write where the launcher's user may not.
        folder = original.parent
        if folder.is_dir() and not folder.stat().st_mode & stat.S_IWUSR:
            return False
        return not original.is_file() or original.lstat().st_nlink == 1


def make_mount_points(config: Config) -> None:
    """A guest makes one within another share, but cannot if that is frozen."""
    for index, inner in enumerate(shares := config.shares):
        for outer in reversed(shares[:index]):
            if inner.target.is_relative_to(outer.target):
                point = outer.source / inner.target.relative_to(outer.target)
                if not os.path.lexists(point):
                    point.mkdir(parents=True)
                break


def _put_back(originals: set[Path], top: Path, copy: Path) -> None:
    for original in originals:
        # Only a changed folder can have become a link to somewhere else.
        if originals.isdisjoint(original.parents):
            remove(changed := copy / original.relative_to(top))
            if os.path.lexists(original):
                _copy(original, changed)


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
    """The cache is left empty, since the copy is inside it."""
    cache = cache_dir()
    if not cache.is_relative_to(source):
        _cp(source, "--no-target-directory", source, destination)
        return
    destination.mkdir()
    if source != cache:
        inner = source / cache.relative_to(source).parts[0]
        if others := [it for it in source.iterdir() if it != inner]:
            _cp(source, "--target-directory", destination, *others)
        _copy(inner, destination / inner.name)
    shutil.copystat(source, destination)


def _cp(source: Path, *arguments: str | Path) -> None:
    result = subprocess.run(
        [process.tool("cp"), "--archive", "--reflink=auto", *arguments],
        capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise Error(f"the command changes {source}, so each run needs a copy "
                    f"of it: {result.stderr.strip().splitlines()[0]}")
