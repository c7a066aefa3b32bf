# SPDX-License-Identifier: GPL-2.0-or-later
"""Grafting the overlay onto a private copy of QEMU, and building that."""

import contextlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .. import arch, cache, host
from ..errors import UsageError
from ..paths import ROOT, Snapshot, files_under, snapshot, write_snapshot
from ..step import Step
from . import upstream

EMULATOR = arch.EMULATOR
QTEST = "tests/qtest/rxe-flush-test"

_OVERLAY = ["hw/lockstep", "hw/rdma", "hw/share", "include/hw", "tests/lib",
            "tests/qtest", "docs/specs"]
_PATCHES = ROOT / "patches"
_NOT_SOURCE = [".git", "__pycache__", "/.pc", "/build", "/debian", "/patches"]
_SUBPROJECTS = ["keycodemapdb", "berkeley-softfloat-3", "berkeley-testfloat-3"]
_CONFIGURE = f"""
    --python=/usr/bin/python3 --target-list={arch.NAME}-softmmu
    --without-default-features --enable-tcg --enable-kvm --enable-virtfs
    --enable-attr --enable-libpmem --enable-slirp --disable-docs
    --disable-download --disable-install-blobs --disable-werror
    --disable-qom-cast-debug --disable-debug-info --extra-cflags=-g1
    --extra-cflags={arch.EMULATOR_CFLAGS}
""".split()
# Not optimised, which halves the time that the build takes.
_SANITIZE = ["--enable-asan", "--enable-ubsan", "-Doptimization=0"]


class Compilation(NamedTuple):
    argv: list[str]
    source: str
    output: str


@dataclass(frozen=True)
class Variant:
    """Which QEMU to build. Each has a tree, locks and logs of its own."""

    user_source: Path | None = None
    sanitize: bool = False
    only: frozenset[Path] | None = None  # of its series' patches

    def name(self, kind: str) -> str:
        return ("asan-" * self.sanitize + "user-" * bool(self.user_source)
                + "partial-" * (self.only is not None) + kind)

    @property
    def pristine(self) -> Path:
        return self.user_source or upstream.fetch().qemu_source

    @property
    def series(self) -> str:
        return (series_of(self.user_source) if self.user_source
                else upstream.QEMU_SERIES)

    @property
    def options(self) -> list[str]:
        return _CONFIGURE + _SANITIZE * self.sanitize

    @property
    def patches(self) -> list[Path]:
        return sorted(_PATCHES.glob(f"{self.series}/*.patch")
                      if self.only is None else self.only)

    def our_files(self) -> Snapshot:
        return snapshot([*files_under(*(ROOT / name for name in _OVERLAY)),
                         *self.patches])

    def environment(self) -> dict[str, str]:
        environment = upstream.fetch().environment
        if self.series != upstream.QEMU_SERIES:
            host.require(["python3-pip"])
            environment["PYTHONPATH"] += f":{upstream.python_libraries()}"
        return environment


@dataclass(frozen=True)
class Tree:
    """A grafted and configured QEMU, locked for building."""

    step: Step
    folder: Path
    ours: Snapshot
    environment: dict[str, str]

    @property
    def source(self) -> Path:
        return self.folder / "src"

    @property
    def build(self) -> Path:
        return self.folder / "build"

    def run(self, *argv: str | Path) -> None:
        self.step.run(*argv, cwd=self.build, env=self.environment)

    def ninja(self, *arguments: str | Path) -> None:
        self.run("ninja", f"-j{len(os.sched_getaffinity(0))}", *arguments)

    def target(self, name: str) -> Path:
        self.ninja(name)
        return self.build / name

    def command(self, target: str) -> list[str]:
        """Return the last command that makes a target."""
        return next(shlex.split(entry["command"]) for entry in self._commands()
                    if entry["output"] == target)

    def our_compilations(self) -> Iterator[Compilation]:
        for entry in self._commands():
            if (entry["file"].removeprefix("../src/") in self.ours
                    and entry["output"].endswith(".o")):
                argv = shlex.split(entry["command"])
                # What follows -MD names the outputs.
                yield Compilation(argv[:argv.index("-MD")], entry["file"],
                                  entry["output"])

    def _commands(self) -> list[dict[str, str]]:
        self.run("sh", "-c", "ninja -t compdb -x > commands.json")
        return list(json.loads((self.build / "commands.json").read_text()))


def series_of(source: Path) -> str:
    """Return a tree's series, such as 10.0, if there are patches for it."""
    version = (source / "VERSION").read_text(errors="replace").strip()
    # From x.y.50 on, a version is a snapshot on the way to the next series.
    release = re.fullmatch(r"(\d+\.\d+)\.[1-4]?\d", version)
    supported = sorted({path.parent.name
                        for path in _PATCHES.glob("*/*.patch")})
    if not release or release[1] not in supported:
        raise UsageError(f"{source} is QEMU {version[:20]!r}; rxe-flush "
                         "builds only with releases of QEMU "
                         f"{' and '.join(supported)}")
    return release[1]


def emulator(user_source: Path | None = None) -> Path:
    return emulator_of(Variant(user_source))


def emulator_of(variant: Variant) -> Path:
    return product(variant, "qemu", "building QEMU",
                   lambda qemu: qemu.target(EMULATOR)) / EMULATOR


def qtest(variant: Variant) -> Path:
    return product(variant, "qtest", "building the qtests",
                   lambda qemu: qemu.target(QTEST)) / Path(QTEST).name


def product(variant: Variant, kind: str, title: str,
            build: Callable[[Tree], Path], *inputs: object) -> Path:
    """Return a folder that keeps the program which `build` makes."""
    ours = variant.our_files()
    kind = variant.name(kind)

    def make(out: Path) -> None:
        with tree(variant, title, kind, ours) as qemu:
            program = build(qemu)
            shutil.copy(program, out)
            # The qtests preload a library, which they look for beside them.
            for library in program.parent.glob("rxe-flush/*.so"):
                (out / "rxe-flush").mkdir(exist_ok=True)
                shutil.copy(library, out / "rxe-flush")
        # QEMU looks for its firmware here, so it needs no -L.
        shutil.copytree(upstream.fetch().firmware,
                        out / "qemu-bundle/usr/local/share/qemu")

    source = variant.user_source
    key = cache.digest(upstream.fetch().folder.name, variant.options,
                       source and _fingerprint(source), ours, *inputs)
    return cache.artifact(kind, key, make)


def _fingerprint(source: Path) -> list[tuple[str, int, int]]:
    stats = ((path, path.lstat()) for path in files_under(source)
             if not str(path).startswith(f"{source}/build/"))
    return [(str(path), s.st_size, s.st_mtime_ns) for path, s in stats]


@contextlib.contextmanager
def tree(variant: Variant, title: str, log_name: str,
         ours: Snapshot) -> Iterator[Tree]:
    cache.check_path("QEMU")
    environment = variant.environment()
    source = variant.user_source
    key = cache.digest(source) if source else "debian"
    with cache.work_tree(variant.name("qemu"), key) as folder:
        if not (folder / "build" / EMULATOR).exists():
            title += " (about 4 minutes)"
        with Step(title, log_name) as step:
            qemu = Tree(step, folder, ours, environment)
            graft(qemu, variant.pristine)
            _configure(qemu, variant.options)
            yield qemu


def graft(qemu: Tree, pristine: Path) -> None:
    """Make the tree pristine + patches + overlay, touching only changes."""
    changes = qemu.folder / "changes"
    shutil.rmtree(changes, ignore_errors=True)
    write_snapshot(qemu.ours, changes)
    for patch in sorted(changes.glob("patches/**/*.patch")):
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


def _configure(qemu: Tree, options: list[str]) -> None:
    stamp = qemu.build / f"configured-{cache.digest(options)}"
    if not stamp.exists():
        shutil.rmtree(qemu.build, ignore_errors=True)
        qemu.build.mkdir()
        qemu.run("../src/configure", *options)
        stamp.touch()
