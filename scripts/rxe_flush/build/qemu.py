# SPDX-License-Identifier: GPL-2.0-or-later
"""Grafting the overlay onto a private copy of QEMU, and building that."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import cache
from ..errors import UsageError
from ..paths import (ROOT, Snapshot, cache_dir, files_under, snapshot,
                     write_snapshot)
from ..step import Step
from . import upstream

EMULATOR = "qemu-system-x86_64"
QTEST = "tests/qtest/rxe-flush-test"

_OVERLAY = ["hw/rdma", "include/hw/rdma", "tests/lib", "tests/qtest",
            "docs/specs"]
_NOT_SOURCE = [".git", "__pycache__", "/.pc", "/build", "/debian", "/patches"]
_SUBPROJECTS = ["keycodemapdb", "berkeley-softfloat-3", "berkeley-testfloat-3"]
_CONFIGURE = """
    --python=/usr/bin/python3 --target-list=x86_64-softmmu
    --without-default-features --enable-tcg --enable-kvm --enable-virtfs
    --enable-attr --enable-libpmem --disable-docs --disable-download
    --disable-install-blobs --disable-werror --disable-debug-info
    --extra-cflags=-g1
""".split()


@dataclass(frozen=True)
class Tree:
    """A grafted and configured QEMU, locked for building."""

    step: Step
    folder: Path

    @property
    def source(self) -> Path:
        return self.folder / "src"

    @property
    def build(self) -> Path:
        return self.folder / "build"

    def run(self, *argv: str | Path) -> None:
        self.step.run(*argv, cwd=self.build,
                      env=upstream.fetch().environment)

    def ninja(self, *targets: str) -> None:
        self.run("ninja", f"-j{len(os.sched_getaffinity(0))}", *targets)


def our_files() -> Snapshot:
    """Return the overlay and the patches."""
    return snapshot([*files_under(*(ROOT / name for name in _OVERLAY)),
                     *sorted(ROOT.glob("patches/*.patch"))])


def emulator(user_source: Path | None = None) -> Path:
    return _target("qemu", EMULATOR, "building QEMU", user_source)


def qtest(user_source: Path | None = None) -> Path:
    return _target("qtest", QTEST, "building the qtests", user_source)


def _target(kind: str, target: str, title: str,
            user_source: Path | None) -> Path:
    ours = our_files()
    if user_source:
        # A lock of its own, so that this long build holds up no other.
        kind = f"user-{kind}"

    def make(out: Path) -> None:
        with tree(title, kind, ours, user_source) as qemu:
            qemu.ninja(target)
            shutil.copy(qemu.build / target, out)
            # The qtests preload a library, which they look for beside them.
            for library in (qemu.build / target).parent.glob("rxe-flush/*.so"):
                (out / "rxe-flush").mkdir(exist_ok=True)
                shutil.copy(library, out / "rxe-flush")
        # QEMU looks for its firmware here, so it needs no -L.
        shutil.copytree(upstream.fetch().firmware,
                        out / "qemu-bundle/usr/local/share/qemu")

    key = cache.digest(upstream.fetch().folder.name, _CONFIGURE,
                       user_source and _fingerprint(user_source), ours)
    return cache.artifact(kind, key, make) / Path(target).name


def _fingerprint(source: Path) -> list[tuple[str, int, int]]:
    stats = ((path, path.lstat()) for path in files_under(source)
             if not str(path).startswith(f"{source}/build/"))
    return [(str(path), s.st_size, s.st_mtime_ns) for path, s in stats]


@contextlib.contextmanager
def tree(title: str, log_name: str, ours: Snapshot,
         user_source: Path | None) -> Iterator[Tree]:
    if re.search(r"[\s:]", str(cache_dir())):
        raise UsageError(f"QEMU cannot be built in {cache_dir()}, as the path "
                         "has a space or a colon; set RXE_FLUSH_CACHE")
    pristine = user_source or upstream.fetch().qemu_source
    key = cache.digest(user_source) if user_source else "debian"
    with cache.work_tree("qemu", key) as folder:
        if not (folder / "build" / EMULATOR).exists():
            title += " (about 4 minutes)"
        with Step(title, log_name) as step:
            qemu = Tree(step, folder)
            graft(qemu, pristine, ours)
            _configure(qemu)
            yield qemu


def graft(qemu: Tree, pristine: Path, ours: Snapshot) -> None:
    """Make the tree pristine + patches + overlay, touching only changes."""
    changes = qemu.folder / "changes"
    shutil.rmtree(changes, ignore_errors=True)
    write_snapshot(ours, changes)
    for patch in sorted(changes.glob("patches/*.patch")):
        names = re.findall(r"^--- a/(\S+)", patch.read_text(), re.M)
        write_snapshot({name: (pristine / name).read_bytes() for name in names
                        if (pristine / name).exists()
                        and not (changes / name).exists()}, changes)
        qemu.step.run("patch", "--strip=1", "--force", "--input", patch,
                      "--no-backup-if-mismatch", cwd=changes)
    # A git checkout names its subprojects, but does not hold them.
    for name in _SUBPROJECTS:
        path = Path("subprojects", name)
        if (pristine / f"{path}.wrap").exists() and not any(
                (pristine / path).glob("*")):
            shutil.copytree(upstream.fetch().qemu_source / path,
                            changes / path)
    # Of two sources with the same file, rsync takes the first. It compares
    # contents and copies no times, so ninja sees exactly what has changed.
    qemu.step.run("rsync", "--recursive", "--links", "--executability",
                  "--chmod=u+w", "--checksum", "--delete",
                  *(f"--exclude={name}" for name in _NOT_SOURCE),
                  f"{changes}/", f"{pristine}/", qemu.source)


def _configure(qemu: Tree) -> None:
    stamp = qemu.build / f"configured-{cache.digest(_CONFIGURE)}"
    if not stamp.exists():
        shutil.rmtree(qemu.build, ignore_errors=True)
        qemu.build.mkdir()
        qemu.run("../src/configure", *_CONFIGURE)
        stamp.touch()
