# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's kernel module."""

import os
import shutil
from pathlib import Path

from .. import cache
from ..paths import ROOT, Snapshot, files_under, snapshot, write_snapshot
from ..step import Step
from . import sysroot
from .image import Image

NAME = "rxe_flush.ko"
FOLDER = "linux-driver"


def sources() -> Snapshot:
    return snapshot(
        path for path in files_under(ROOT / FOLDER, ROOT / "include")
        if path.suffix in (".c", ".h") or path.name == "Kbuild")


def make_arguments(top: Path) -> list[str]:
    return [f"-j{len(os.sched_getaffinity(0))}", f"M={top}/{FOLDER}",
            "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"]


def kbuild(space: sysroot.Workspace, image: Image, *settings: str) -> None:
    # A newer objtool looks for its stack here, only to word a crash report.
    # Root in a container cannot mount the real /proc.
    write_snapshot({"proc/self/maps": b"0-0 [stack]\n"}, image.root)
    space.run("make", "-C", f"/lib/modules/{image.release}/build", *settings,
              *make_arguments(space.inner_folder))


def build(image: Image) -> Path:
    files, built = sources(), f"{FOLDER}/{NAME}"

    def make(out: Path) -> None:
        with (Step("building the guest module", "module") as step,
              sysroot.workspace(step, image, files) as space):
            kbuild(space, image)
            space.run("strip", "--strip-debug", built)
            shutil.copy(space.folder / built, out)

    key = cache.digest(image.identity, files)
    return cache.artifact("module", key, make) / NAME
