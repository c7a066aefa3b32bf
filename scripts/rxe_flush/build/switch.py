# SPDX-License-Identifier: GPL-2.0-or-later
"""The Ethernet switch, which is a program for the host."""

import shutil
from pathlib import Path

from .. import cache, host
from ..paths import (PACKAGED, PREBUILT, ROOT, files_under, snapshot,
                     write_snapshot)
from ..step import Step

SOURCES = ROOT / "scripts" / "switch"

_NAME = "rxe-flush-switch"
_CFLAGS = ["-O2", "-D_GNU_SOURCE", "-D_FORTIFY_SOURCE=2", "-Wall", "-Wextra",
           "-Werror", "-s"]


def program() -> Path:
    if PACKAGED:
        return PREBUILT / _NAME
    files = snapshot(files_under(SOURCES))

    def make(out: Path) -> None:
        host.require(["gcc", "libc6-dev"])
        write_snapshot(files, out / "source")
        with Step("building the switch", "switch") as step:
            step.run("gcc", *_CFLAGS, "-o", out / _NAME,
                     *(name for name in files if name.endswith(".c")),
                     cwd=out / "source")
        shutil.rmtree(out / "source")

    return cache.artifact("switch", cache.digest(_CFLAGS, files), make) / _NAME
