# SPDX-License-Identifier: GPL-2.0-or-later
"""Where the checkout and the cache are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GUEST_FILES = ROOT / "scripts" / "guest"


def cache_dir() -> Path:
    if override := os.environ.get("RXE_FLUSH_CACHE"):
        return Path(override).expanduser().resolve()
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base, "rxe-flush").resolve()


def files_under(*roots: Path) -> list[Path]:
    """List the files in these trees, but not editors' or Python's litter."""
    found = []
    for root in roots:
        for folder, subfolders, names in os.walk(root):
            subfolders[:] = [s for s in subfolders if not _is_litter(s)]
            found += [Path(folder, n) for n in names if not _is_litter(n)]
    return sorted(found)


def _is_litter(name: str) -> bool:
    return name.startswith((".", "#")) or name.endswith(("~", "__pycache__"))
