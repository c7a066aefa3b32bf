# SPDX-License-Identifier: GPL-2.0-or-later
"""The lint tier. Each check is one case."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from rxe_flush import cache, host
from rxe_flush.build import (debian, image, module, provider, qemu, rdma_core,
                             sysroot, upstream)
from rxe_flush.errors import Error
from rxe_flush.paths import GUEST_FILES, ROOT, files_under, snapshot
from rxe_flush.step import Step

from ..build import engine
from . import subject
from .patches import patch_tests
from .programs import capture
from .report import Report

_PACKAGES = ["flake8", "mypy", "perl", "python3-pytest", "shellcheck"]
_SOURCE_FOLDERS = [".ci", "examples", "guest", "hw", "include",
                   "linux-driver", "patches", "providers", "scripts", "tests",
                   "tools"]
_SPDX = b"SPDX-License-Identifier: GPL-2.0-or-later"
_KERNEL_SPDX = b"SPDX-License-Identifier: GPL-2.0-only"
_NOT_SOURCE = (".md", ".txt", ".json", ".bin")

# QEMU's headers trip these, and its callbacks have fixed parameters.
_QEMU_EXEMPT = ["-Wno-unused-parameter", "-Wno-sign-compare"]
# Debian's sparse lacks two built-ins that kernels after 6.12 use, and there
# C=1 would skip it without failing.
_SPARSE = ["KBUILD_CHECKSRC=1", "CF=-D__typeof_unqual__=__typeof__ "
           "'-D__builtin_strlen(s)=(sizeof(s)-1)'"]
# rdma-core has the kernel's style, but not its types, helpers or signs of
# error numbers. The last two are for macros that adapt or define functions.
_ONLY_FOR_KERNELS = """
    BIT_MACRO CAMELCASE PREFER_DEFINED_ATTRIBUTE_MACRO PREFER_KERNEL_TYPES
    USE_NEGATIVE_ERRNO MACRO_ARG_UNUSED COMPLEX_MACRO
""".split()


def _sources() -> list[Path]:
    return [ROOT / "rxe-flush", *ROOT.glob("meson*"),
            *files_under(*(ROOT / name for name in _SOURCE_FOLDERS))]


def _c_files(*folders: str | Path) -> list[Path]:
    return [path.relative_to(ROOT)
            for path in files_under(*(ROOT / name for name in folders))
            if path.suffix in (".c", ".h")]


def qemu_checkpatch() -> None:
    script = upstream.fetch().qemu_source / "scripts/checkpatch.pl"
    capture(["perl", script, "--no-tree", "--terse", "--strict", "--file",
             *_c_files("hw", "include", "tests", "tools", "examples",
                       GUEST_FILES)])


def _linux_checkpatch(folder: str, *options: str) -> None:
    """No binary package has Linux's script."""
    names = ["checkpatch.pl", "spelling.txt", "const_structs.checkpatch"]

    def take(step: Step, archive: debian.Archive, out: Path) -> None:
        step.run("tar", "-xf", archive.source_file("linux", "orig.tar.xz"),
                 "-C", out, "--strip-components=2", "--wildcards",
                 "--no-wildcards-match-slash",
                 *(f"*/scripts/{name}" for name in names))

    script = upstream.fetched("checkpatch", "Linux's checkpatch", debian.SUITE,
                              take, names) / names[0]
    with cache.scratch() as scratch:  # it leaves a cache where it runs
        capture(["env", "--chdir", scratch, "perl", script, "--no-tree",
                 "--terse", "--strict", "--show-types", *options, "--file",
                 *(ROOT / path for path in _c_files(folder))])


def kernel_checkpatch() -> None:
    _linux_checkpatch("linux-driver")


def provider_checkpatch() -> None:
    _linux_checkpatch("providers", "--ignore", ",".join(_ONLY_FOR_KERNELS))


def provider_sparse() -> None:
    """Every build has -Wall -Wextra -Werror already."""
    with (Step("checking the provider", "lint-provider") as step,
          provider.workspace(step, image.base(), provider.sources()) as space):
        space.run("sparse", "-Wsparse-error", "-Irdma-core/sparse",
                  *provider.flags(rdma_core.LAYOUTS[-1]), "all.c")


def driver_warnings() -> None:
    """Build with sparse, and with W=1, which is the kernel's -Wextra."""
    kernel = subject.current().kernel
    base, files = image.base(kernel), module.sources()
    log_name = f"lint-module-{Path(kernel).name}"
    with (Step("checking the guest module", log_name) as step,
          sysroot.workspace(step, base, files) as space):
        module.kbuild(space, base, "W=1", "KCFLAGS=-Werror", *_SPARSE)
        log = step.log.read_text(errors="replace")
    if not re.search(r"^  CHECK ", log, re.M):
        raise Error(f"sparse did not run; see {step.log}")
    # Sparse also has things to say about the kernel's own headers.
    folder = space.inner_folder
    paths = {str(folder / name) for name in files}
    if ours := [line for line in log.splitlines() if os.path.normpath(
            folder / "linux-driver" / line.partition(":")[0]) in paths]:
        raise Error("\n".join(ours))


def engine_warnings() -> None:
    with engine.built("strict", "-Dwarning_level=2", "-Dwerror=true",
                      "-Doptimization=2"):
        pass


def device_warnings() -> None:
    """Compile our files in QEMU's tree again, with more warnings."""
    variant = subject.current().variant
    with qemu.tree(variant, "checking the device", variant.name("lint-qemu"),
                   variant.our_files()) as tree:
        tree.ninja(qemu.EMULATOR, qemu.QTEST)
        for argv, source, _ in tree.our_compilations():
            tree.run(*argv, *sysroot.WARNINGS, *_QEMU_EXEMPT, "-S", "-o",
                     "/dev/null", source)


def example_warnings() -> None:
    base = image.base()
    files = snapshot(ROOT / path for path in
                     _c_files("examples", "tests/guest", "include"))
    with (Step("checking the guest programs", "lint-programs") as step,
          sysroot.workspace(step, base, files) as space):
        for path in files:
            # The image has no PMDK; the tests that fetch it check its users.
            if path.endswith(".c") and b"<libpmem" not in files[path]:
                space.run("gcc", *sysroot.CFLAGS, "-Iexamples/log", "-S", "-o",
                          "/dev/null", path)


def flake8() -> None:
    capture(["flake8", *(path for path in _sources() if path.suffix == ".py")])


def mypy() -> None:
    with cache.work_tree("mypy", cache.digest(ROOT)) as folder:
        capture(["mypy", "--strict", "--follow-imports=silent", "--cache-dir",
                 folder, "scripts/rxe_flush", "scripts/rxe_flush_dev"],
                {"MYPYPATH": str(upstream.fetch().qemu_source / "python")})


def shellcheck() -> None:
    shells = (b"#!/bin/sh", b"#!/bin/bash", b"#!/usr/bin/env bash")
    capture(["shellcheck", "--external-sources", "--source-path=SCRIPTDIR",
             *(path for path in _sources() if path.suffix == ".sh"
               or path.read_bytes().startswith(shells))])


def _refuse(pattern: str, files: Sequence[Path], rule: str) -> None:
    found = [f"{os.path.relpath(path, ROOT)}:{number}: {line}"
             for path in files for number, line
             in enumerate(path.read_text().splitlines(), 1)
             if re.search(pattern, line)]
    if found:
        raise Error("\n".join([*found, rule]))


def launcher_parts(folder: Path = ROOT / "scripts/rxe_flush") -> None:
    files = files_under(folder)
    _refuse("rxe_flush_dev", files,
            "what users run must not import contributors' tools")
    _refuse(r"(?i)x86|amd64|i386|q35|ttyS\d|bios",
            [path for path in files if path.name != "arch.py"],
            "what depends on the architecture belongs in arch.py")


def _has_licence(path: Path) -> bool:
    head = path.read_bytes()[:2048]
    return _SPDX in head or (_KERNEL_SPDX in head
                             and path.is_relative_to(ROOT / "linux-driver"))


def spdx() -> None:
    lacking = [str(path.relative_to(ROOT)) for path in _sources()
               if path.suffix not in _NOT_SOURCE and not _has_licence(path)]
    if lacking:
        raise Error("\n".join([f"no '{_SPDX.decode()}' in:", *lacking]))


_CHECKS: list[Callable[[], None]] = [
    spdx, launcher_parts, flake8, mypy, shellcheck, qemu_checkpatch,
    kernel_checkpatch, driver_warnings, engine_warnings, device_warnings,
    example_warnings, provider_checkpatch, provider_sparse, patch_tests]


def run(report: Report,
        checks: Sequence[Callable[[], None]] = _CHECKS) -> None:
    host.require(_PACKAGES)
    for check in checks:
        report.case(f"lint/{check.__name__.replace('_', '-')}", check)
