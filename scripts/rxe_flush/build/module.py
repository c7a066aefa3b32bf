# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's kernel modules."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from .. import cache
from ..paths import ROOT, Snapshot, files_under, snapshot, write_snapshot
from ..step import Step
from . import sysroot
from .image import Image


@dataclass(frozen=True)
class Module:
    kind: str  # in the cache
    title: str
    name: str
    folder: str
    headers: tuple[str, ...] = ()

    def sources(self) -> Snapshot:
        return snapshot(
            path for path in files_under(*(ROOT / name for name in
                                           (self.folder, *self.headers)))
            if path.suffix in (".c", ".h") or path.name == "Kbuild")

    def make_arguments(self, top: Path) -> list[str]:
        return [f"-j{len(os.sched_getaffinity(0))}", f"M={top}/{self.folder}",
                "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"]


DRIVER = Module("module", "the guest module", "rxe_flush.ko", "linux-driver",
                ("include",))
SHARE_APPEND = Module("share-append", "the shares' module", "share-append.ko",
                      "scripts/guest/share-append")


def sources() -> Snapshot:
    return DRIVER.sources()


def kbuild(space: sysroot.Workspace, image: Image, *settings: str,
           module: Module = DRIVER) -> None:
    # A newer objtool looks for its stack here, only to word a crash report.
    # Root in a container cannot mount the real /proc.
    write_snapshot({"proc/self/maps": b"0-0 [stack]\n"}, image.root)
    space.run("make", "-C", f"/lib/modules/{image.release}/build", *settings,
              *module.make_arguments(space.inner_folder))


def build(image: Image, module: Module = DRIVER) -> Path:
    files, built = module.sources(), f"{module.folder}/{module.name}"

    def make(out: Path) -> None:
        with (Step(f"building {module.title}", module.kind) as step,
              sysroot.workspace(step, image, files) as space):
            kbuild(space, image, module=module)
            space.run("strip", "--strip-debug", built)
            shutil.copy(space.folder / built, out)

    key = cache.digest(image.identity, files)
    return cache.artifact(module.kind, key, make) / module.name
