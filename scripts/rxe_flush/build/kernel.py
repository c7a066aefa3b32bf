# SPDX-License-Identifier: GPL-2.0-or-later
"""A kernel that the user has built, and our module built against it."""

import re
import shutil
from pathlib import Path

from .. import arch, cache
from ..errors import UsageError
from ..paths import write_snapshot
from ..step import Step
from . import image, module

_OLDEST = (6, 12)
# Without these no guest boots. docs/launcher.md lists what options need.
_NEEDED = """
    BINFMT_ELF BINFMT_SCRIPT BLK_DEV_INITRD DEVTMPFS INET INFINIBAND_ADDR_TRANS
    INFINIBAND_USER_ACCESS IPV6 MODULES OVERLAY_FS PCI_MSI SERIAL_8250_CONSOLE
    SQUASHFS SQUASHFS_ZLIB TMPFS VIRTIO_BLK VIRTIO_CONSOLE VIRTIO_PCI
""".split()


def build(tree: Path, options: set[str]) -> tuple[image.Image, list[Path]]:
    """Return an image with only the kernel's own files, and our module."""
    files = module.sources()
    make_in_tree: list[str | Path] = [
        "make", "-C", tree, *["LLVM=1"] * ("CC_IS_CLANG" in options)]

    def make(out: Path) -> None:
        cache.check_path("modules")
        result, source = image.Image(out), out / "source"
        write_snapshot(files, source)
        with Step(f"building the modules for {tree}", "own-kernel") as step:
            step.run(*make_in_tree, *module.make_arguments(source))
            step.run("strip", "--strip-debug", "-o", out / module.NAME,
                     source / module.FOLDER / module.NAME)
            # Init loads the first modules itself, and cannot decompress.
            step.run(*make_in_tree, "modules_install", "INSTALL_MOD_STRIP=1",
                     f"INSTALL_MOD_PATH={result.root}/usr", "suffix-y=",
                     "CONFIG_MODULE_SIG_ALL=")
            step.run("tar", "-cf", source / "tar", "-C", result.root,
                     "--owner=0", "--group=0", "--mode=u=rwX,go=rX", ".")
            image.squash(step, source / "tar", result.disk)
        (result.root / "lib").symlink_to("usr/lib")
        shutil.copy(tree / arch.KERNEL_IMAGE, result.kernel)
        shutil.rmtree(source)

    out = cache.artifact("own-kernel", cache.digest(_stamps(tree), files),
                         make, keep=2)
    return image.Image(out), [out / module.NAME]


def check(tree: Path) -> set[str]:
    """Refuse a tree that cannot work, or return the options that it has."""
    for name in (".config", arch.KERNEL_IMAGE, "Module.symvers",
                 "modules.order", "include/config/kernel.release"):
        if not (tree / name).is_file():
            raise UsageError(f"--kernel: {tree} has no {name}; name a tree in "
                             "which `make` has built Linux and its modules, "
                             "or else stable or backports")
    release = (tree / "include/config/kernel.release").read_text().strip()
    if tuple(map(int, re.findall(r"\d+", release)[:2])) < _OLDEST:
        raise UsageError(f"--kernel: {tree} is Linux {release}, and the "
                         f"driver needs {_OLDEST[0]}.{_OLDEST[1]} or later")
    options = set(re.findall(r"(?m)^CONFIG_(\w+)=[ym]$",
                             (tree / ".config").read_text(errors="replace")))
    if lacking := [f"CONFIG_{it}" for it in _NEEDED if it not in options]:
        raise UsageError(f"--kernel: {tree} lacks {', '.join(lacking)}")
    if "MODULE_SIG_FORCE" in options:
        raise UsageError(f"--kernel: {tree} has CONFIG_MODULE_SIG_FORCE, and "
                         "so would refuse our module, which is not signed")
    return options


def _stamps(tree: Path) -> list[tuple[Path, int]]:
    modules = (tree / "modules.order").read_text().split()
    paths = [tree / arch.KERNEL_IMAGE, tree / "Module.symvers",
             *((tree / name).with_suffix(".ko") for name in modules)]
    return [(path, path.stat().st_mtime_ns) for path in paths]
