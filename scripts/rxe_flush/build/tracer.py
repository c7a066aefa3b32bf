# SPDX-License-Identifier: GPL-2.0-or-later
"""The host's program that merges and prints traces."""

from pathlib import Path

from .. import cache, host
from ..paths import (PACKAGED, PREBUILT, ROOT, files_under, snapshot,
                     write_snapshot)
from ..step import Step

NAME = "rxe-flush-trace"

_PACKAGES = ["gcc", "libc6-dev", "libglib2.0-dev", "pkgconf"]
_COMPILE = ('gcc -O2 -flto -D_GNU_SOURCE -I. -o "$0" tools/trace/*.c '
            "$(pkg-config --cflags --libs glib-2.0)")


def program() -> Path:
    if PACKAGED:
        return PREBUILT / NAME
    files = snapshot([*files_under(ROOT / "tools/trace"),
                      ROOT / "hw/rdma/timeline/format.h"])

    def make(out: Path) -> None:
        host.require(_PACKAGES)
        with (Step(f"compiling {NAME}", NAME) as step,
              cache.scratch() as folder):
            write_snapshot(files, folder)
            step.run("sh", "-c", _COMPILE, out / NAME, cwd=folder)

    return cache.artifact("tracer", cache.digest(_COMPILE, files), make) / NAME
