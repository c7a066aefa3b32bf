# SPDX-License-Identifier: GPL-2.0-or-later
"""The cache: finished artifacts, work trees, and the locks on them.

An artifact is a folder named after a hash of its inputs. It appears by one
rename and its results never change, so using it needs no build lock. Its
users hold a shared lock on it, which keeps it from being pruned.
"""

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from . import disk
from .errors import UsageError
from .paths import ARCHIVED_STORE, ROOT, cache_dir
from .progress import say

_MARKER = "rxe-flush-cache"
_RUNS_KEPT = 20

_held: dict[Path, int] = {}


def area(name: str) -> Path:
    """Return a part of the cache, whose contents are ours to delete."""
    cache = cache_dir()
    if not (cache / _MARKER).exists():
        cache.mkdir(parents=True, exist_ok=True)
        names = set(os.listdir(cache)) - {"lost+found"}
        if names and _MARKER not in names:
            raise UsageError(f"{cache} holds other files; set RXE_FLUSH_CACHE "
                             "to a new or empty folder")
        (cache / _MARKER).touch()
    (cache / name).mkdir(exist_ok=True)
    return cache / name


def digest(*inputs: object, files: Iterable[Path] = ()) -> str:
    """Hash values and files, the same in whichever checkout they are."""
    state = hashlib.sha256(repr(inputs).encode())
    for path in files:
        name = path.relative_to(ROOT) if path.is_relative_to(ROOT) else path
        state.update(os.fsencode(name) + b"\0")
        state.update(hashlib.sha256(path.read_bytes()).digest())
    return state.hexdigest()[:16]


@contextlib.contextmanager
def lock(name: str) -> Iterator[None]:
    with (area("locks") / name).open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another rxe-flush to finish with {name}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def hold(folder: Path) -> bool:
    """Keep a folder from being removed, and say whether it exists."""
    if folder in _held:
        return True
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return False
    fcntl.flock(fd, fcntl.LOCK_SH)
    if not (folder.exists() and os.path.samestat(os.fstat(fd), folder.stat())):
        os.close(fd)
        return False
    os.utime(fd)
    _held[folder] = fd
    return True


def release(folder: Path) -> None:
    os.close(_held.pop(folder))


def remove_if_unused(folder: Path) -> bool:
    """Remove a folder that nobody holds, and say whether it is gone."""
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return True
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Renamed first, so that a half-removed artifact is never used.
        doomed = folder.with_name(f"{folder.name}.removed")
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(folder.rename(doomed))
    except BlockingIOError:
        return False
    except FileNotFoundError:
        pass
    finally:
        os.close(fd)
    return True


def prune(folders: Iterable[Path], keep: int) -> None:
    """Remove all but the most recently used folders, sparing held ones."""
    ages = []
    for folder in folders:
        with contextlib.suppress(FileNotFoundError):
            ages.append((folder.stat().st_mtime_ns, folder))
    for _, folder in sorted(ages, reverse=True)[keep:]:
        remove_if_unused(folder)


def artifact(kind: str, key: str, make: Callable[[Path], None],
             keep: int = 4) -> Path:
    """Return an artifact's folder, having `make` fill it if it is new."""
    if (shipped := ARCHIVED_STORE / f"{kind}-{key}").is_dir():
        return shipped
    store = area("store")
    final = store / f"{kind}-{key}"
    if hold(final):
        return final
    with lock(kind):
        if not hold(final):
            staging = store / f"{kind}-unfinished"
            remove_if_unused(staging)
            staging.mkdir()
            hold(staging)
            try:
                with disk.writing(staging):
                    make(staging)
                staging.rename(final)
                hold(final)
            finally:
                release(staging)
                remove_if_unused(staging)
            prune(store.glob(f"{kind}-*"), keep)
    return final


@contextlib.contextmanager
def work_tree(kind: str, key: str, keep: int = 3) -> Iterator[Path]:
    """Lend a folder that is updated in place, for incremental builds."""
    tree = area("work") / f"{kind}-{key}"
    with lock(tree.name):
        while not hold(tree):
            tree.mkdir(exist_ok=True)
        try:
            prune(tree.parent.glob(f"{kind}-*"), keep)
            with disk.writing(tree):
                yield tree
        finally:
            release(tree)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Lend a new folder, which `clean` leaves alone."""
    with tempfile.TemporaryDirectory(dir=area("work")) as name:
        hold(Path(name))
        try:
            with disk.writing(Path(name)):
                yield Path(name)
        finally:
            release(Path(name))


def check_path(what: str) -> None:
    """Refuse a cache whose path `make` would split."""
    if re.search(r"[\s:]", str(cache_dir())):
        raise UsageError(f"{what} cannot be built in {cache_dir()}, as the "
                         "path has a space or a colon; set RXE_FLUSH_CACHE")


def new_run_folder() -> Path:
    """Make and hold a folder for the logs of one set of guests."""
    runs = area("runs")
    prune(runs.iterdir(), _RUNS_KEPT)
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=runs))
    hold(folder)
    return folder
