# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest image whose kernel has lockdep and KASAN, as none of Debian's do."""

import contextlib
import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from rxe_flush import cache, host
from rxe_flush.build import debian, image
from rxe_flush.errors import Error
from rxe_flush.paths import ROOT
from rxe_flush.step import Step

_SOURCE = "linux-source-6.12"
_OPTIONS = ROOT / "tests/kernel/kasan.config"
_PACK = ROOT / "tests/kernel/pack.sh"
# ib_uverbs takes this lock both inside and outside mmap_lock, for any driver
# that maps doorbells. After one report, lockdep would check nothing more.
_UVERBS = "drivers/infiniband/core/uverbs_main.c"
_LOCK = "&file->disassociation_lock"
_EXEMPTION = f"lockdep_set_novalidate_class({_LOCK});"


@contextlib.contextmanager
def built_tree() -> Iterator[Path]:
    host.require([*host.BUILD_PACKAGES, "bc", "libelf-dev"])
    with cache.work_tree("kasan", _SOURCE, keep=1) as tree:
        if not (tree / "linux").exists():
            _fetch(tree / "linux")
        _exempt_lock(tree / "linux" / _UVERBS)
        _compile(tree / "linux")
        yield tree / "linux"


def guest_image() -> image.Image:
    def make(out: Path) -> None:
        tar = out / "kernel.tar"
        with built_tree() as linux, Step("packing Linux", "kasan") as step:
            step.run("sh", _PACK, tar, cwd=linux)
        image.install("kasan-image", image.WITHOUT_KERNEL, out,
                      f"tar-in {shlex.quote(str(tar))} /")
        tar.unlink()

    inputs = [image.WITHOUT_KERNEL, _SOURCE, _settings(_OPTIONS),
              _PACK.read_bytes(), _EXEMPTION]
    return image.cached("kasan-image", inputs, make)


def _settings(config: Path) -> list[str]:
    return sorted(line for line in config.read_text().splitlines()
                  if line.startswith("CONFIG_"))


def _fetch(linux: Path) -> None:
    scratch = linux.with_name("fetching")
    shutil.rmtree(scratch, ignore_errors=True)
    with Step(f"fetching {_SOURCE}", "fetch") as step:
        debian.Archive(step, scratch / "apt").unpack([_SOURCE], scratch)
        step.run("tar", "-xf", f"usr/src/{_SOURCE}.tar.xz", cwd=scratch)
    (scratch / _SOURCE).rename(linux)
    shutil.rmtree(scratch)


def _exempt_lock(source: Path) -> None:
    text, made = source.read_text(), f"mutex_init({_LOCK});"
    if _EXEMPTION not in text:
        source.write_text(text.replace(made, f"{made}\n\t{_EXEMPTION}"))


def _compile(linux: Path) -> None:
    with Step("building Linux with KASAN (about 20 minutes)", "kasan") as step:
        step.run("make", f"KCONFIG_ALLCONFIG={_OPTIONS}", "allnoconfig",
                 cwd=linux)
        # Kconfig silently drops an option that lacks what it depends on.
        if lost := {*_settings(_OPTIONS)} - {*_settings(linux / ".config")}:
            raise Error(f"{_SOURCE} did not take {', '.join(sorted(lost))}")
        step.run("make", f"-j{len(os.sched_getaffinity(0))}", "bzImage",
                 "modules", cwd=linux)
