# SPDX-License-Identifier: GPL-2.0-or-later
"""What is taken from Debian as it is: QEMU's source, firmware and tools."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from .. import arch, cache
from ..errors import Error
from ..step import Step
from . import debian

QEMU_SERIES = "10.0"

# Debian's QEMU source has no firmware, and Debian 12's meson is too old.
_PACKAGES = ["meson", *arch.FIRMWARE_PACKAGES]
_PYTHON_PACKAGES = "usr/lib/python3/dist-packages"


@dataclass(frozen=True)
class Upstream:
    folder: Path

    @property
    def qemu_source(self) -> Path:
        return self.folder / "qemu"

    @property
    def firmware(self) -> Path:
        return self.folder / "firmware"

    @property
    def environment(self) -> dict[str, str]:
        return {"PYTHONPATH": str(self.folder / "python")}

    @property
    def meson(self) -> list[str]:
        return ["/usr/bin/python3", "-m", "mesonbuild.mesonmain"]


def fetch() -> Upstream:
    key = cache.digest(debian.SUITE, QEMU_SERIES, _PACKAGES, arch.FIRMWARE)
    return Upstream(cache.artifact("upstream", key, _make, keep=2))


def backports_qemu() -> Path:
    """Return the source of the newest QEMU that Debian has for the suite."""
    def make(out: Path) -> None:
        with Step(f"fetching QEMU from {debian.BACKPORTS}", "fetch") as step:
            archive = debian.Archive(step, out / "apt", debian.BACKPORTS)
            _unpack_qemu(step, archive, out / "qemu")
        shutil.rmtree(out / "apt")

    key = cache.digest(debian.BACKPORTS)
    return cache.artifact("backports-source", key, make, keep=1) / "qemu"


def python_libraries() -> Path:
    """Return what QEMU 11's configure wants, and Debian's source lacks."""
    names = ["python3-qemu-qmp", "python3-pycotap"]

    def make(out: Path) -> None:
        with Step("fetching QEMU's Python libraries", "fetch") as step:
            debian.Archive(step, out / "apt",
                           debian.BACKPORTS).unpack(names, out)
        shutil.rmtree(out / "apt")

    key = cache.digest(debian.BACKPORTS, names)
    return cache.artifact("python", key, make, keep=1) / _PYTHON_PACKAGES


def kernel_checkpatch() -> Path:
    """Return Linux's checkpatch, which no binary package has."""
    names = ["checkpatch.pl", "spelling.txt", "const_structs.checkpatch"]

    def make(out: Path) -> None:
        with Step("fetching Linux's checkpatch", "checkpatch") as step:
            archive = debian.Archive(step, out / "apt")
            step.run("tar", "-xf", archive.source_file("linux", "orig.tar.xz"),
                     "-C", out, "--strip-components=2", "--wildcards",
                     "--no-wildcards-match-slash",
                     *(f"*/scripts/{name}" for name in names))
        shutil.rmtree(out / "apt")

    key = cache.digest(debian.SUITE, names)
    return cache.artifact("checkpatch", key, make, keep=1) / names[0]


def _unpack_qemu(step: Step, archive: debian.Archive, folder: Path) -> None:
    step.run("dpkg-source", "--no-copy", "--extract",
             archive.source_file("qemu", ".dsc"), folder)


def _make(out: Path) -> None:
    upstream, apt, unpacked = Upstream(out), out / "apt", out / "unpacked"
    with Step(f"fetching QEMU {QEMU_SERIES}", "fetch") as step:
        archive = debian.Archive(step, apt)
        _unpack_qemu(step, archive, upstream.qemu_source)
        archive.unpack(_PACKAGES, unpacked)
    version = (upstream.qemu_source / "VERSION").read_text().strip()
    if not version.startswith(f"{QEMU_SERIES}."):
        raise Error(f"the mirror's Debian {debian.SUITE} has QEMU {version}, "
                    f"not {QEMU_SERIES}")
    upstream.firmware.mkdir()
    for pattern in arch.FIRMWARE:
        for path in (unpacked / "usr/share").glob(pattern):
            shutil.copy(path, upstream.firmware)
    (unpacked / _PYTHON_PACKAGES).rename(out / "python")
    shutil.rmtree(apt)
    shutil.rmtree(unpacked)
