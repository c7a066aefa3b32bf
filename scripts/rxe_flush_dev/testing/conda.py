# SPDX-License-Identifier: GPL-2.0-or-later
"""Packages of conda-forge, for tests that need what Debian lacks."""

import shutil
import subprocess
from pathlib import Path

from rxe_flush import cache
from rxe_flush.errors import Error


def environment(*arguments: str) -> Path:
    """Return a folder that has these packages."""
    def make(out: Path) -> None:
        tool = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), "")
        if not tool:
            raise Error("install micromamba or conda, for which Debian has no "
                        "package")
        subprocess.run([tool, "create", "--quiet", "--yes", "--prefix",
                        out / "env", "-c", "conda-forge", *arguments],
                       check=True, stdout=subprocess.DEVNULL)

    key = cache.digest(list(arguments))
    return cache.artifact("conda", key, make, keep=3) / "env"
