# SPDX-License-Identifier: GPL-2.0-or-later
"""The initramfs: our init, what it needs to mount the root, and our files."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .. import cache, process
from ..paths import GUEST_FILES, ROOT, files_under
from ..step import Step
from . import provider, sysroot
from .image import Image

_BOOT_MODULES = ["virtio_pci", "virtio_console", "virtio_blk", "squashfs",
                 "overlay"]
_LIBRARY = ["-shared", "-fPIC", "-fvisibility=hidden", "-static-libgcc", "-s"]
_OVERLAY = GUEST_FILES / "overlay"


def init(image: Image) -> Path:
    return sysroot.program(
        image, "init",
        files_under(GUEST_FILES / "init", ROOT / "include/hw/share"),
        ["-static", "-s"])


def witness(image: Image) -> Path:
    return sysroot.program(
        image, "witness.so",
        files_under(GUEST_FILES / "witness", ROOT / "include"), _LIBRARY)


def build(image: Image, kernel: Image, modules: Sequence[Path]) -> Path:
    """`image` compiles init, and `kernel` has the modules that it loads."""
    program, library = init(image), witness(image)
    providers = provider.build(image)

    def make(out: Path) -> None:
        tree = out / "tree"
        shutil.copytree(_OVERLAY, tree / "overlay")
        # Under this name, init is the guests' own command.
        command = Path("overlay/usr/lib/rxe-flush/bin/rxe-flush")
        (tree / command).parent.mkdir()
        shutil.copy(program, tree / command)
        (tree / "init").symlink_to(command)
        for file in (*modules, library):
            shutil.copy(file, tree / "overlay/usr/lib/rxe-flush")
        (tree / "modules").mkdir()
        for order, path in enumerate(_boot_modules(kernel)):
            shutil.copy(path, tree / "modules" / f"{order:02}-{path.name}")
        with Step("packing the initramfs", "initramfs") as step:
            provider.unpack(step, providers,
                            tree / f"overlay{provider.FOLDER}")
            step.run("chmod", "-R", "u=rwX,go=rX", tree)
            step.run("sh", "-c", "find . | cpio --create --format=newc "
                     "--owner=0:0 > ../initramfs", cwd=tree)
        shutil.rmtree(tree)

    parts = (program, library, providers, *modules)
    key = cache.digest([it.parent.name for it in parts],
                       _BOOT_MODULES, files=files_under(_OVERLAY))
    return cache.artifact("initramfs", key, make, keep=6) / "initramfs"


def _boot_modules(image: Image) -> list[Path]:
    plan = subprocess.run(
        ["modprobe", "--config=/dev/null", "--dirname", image.root,
         "--set-version", image.release, "--show-depends", "--all",
         *_BOOT_MODULES], env=process.build_environment(),
        check=True, capture_output=True, text=True).stdout
    return list(dict.fromkeys(
        Path(line.removeprefix("insmod ").strip())
        for line in plan.splitlines() if line.startswith("insmod ")))
