# SPDX-License-Identifier: GPL-2.0-or-later
"""Where the checkout, or the installed package, and the cache are."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO

Snapshot = dict[str, bytes]

ROOT = Path(__file__).resolve().parents[2]
GUEST_FILES = ROOT / "guest"

# The package has part of a checkout's files, and this in place of QEMU's.
PREBUILT = ROOT / "prebuilt"
PACKAGED = PREBUILT.is_dir()
# The archive also has the guest, and the host's programs that guests need.
ARCHIVED_STORE = PREBUILT / "store"
ARCHIVED = ARCHIVED_STORE.is_dir()


def cache_dir() -> Path:
    if override := os.environ.get("RXE_FLUSH_CACHE"):
        return Path(override).expanduser().resolve()
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base, "rxe-flush").resolve()


def reopening(file: IO[bytes]) -> Path:
    """Name an open file by a path that no guest can lead elsewhere.

    In a share, a guest can put a link in the place of any other.
    """
    return Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")


def files_under(*roots: Path) -> list[Path]:
    """List the files in these trees, but not editors' or Python's litter."""
    found = []
    for root in roots:
        for folder, subfolders, names in os.walk(root):
            subfolders[:] = [s for s in subfolders if not _is_litter(s)]
            found += [Path(folder, n) for n in names if not _is_litter(n)]
    return sorted(found)


def snapshot(files: Iterable[Path]) -> Snapshot:
    """Read files of the checkout once, for both a cache key and its build.

    An edit made in between cannot then be stored under the wrong key.
    """
    return {str(path.relative_to(ROOT)): path.read_bytes() for path in files}


def write_snapshot(files: Snapshot, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _is_litter(name: str) -> bool:
    return name.startswith((".", "#")) or name.endswith(("~", "__pycache__"))
