# SPDX-License-Identifier: GPL-2.0-or-later
"""What is taken from Debian as it is: QEMU's source, firmware and tools."""

import shutil
from collections.abc import Callable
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


def fetched(kind: str, what: str, suite: str,
            take: Callable[[Step, debian.Archive, Path], None],
            *inputs: object) -> Path:
    """Return a folder, which `take` fills from a suite if it is new."""
    def make(out: Path) -> None:
        with Step(f"fetching {what}", "fetch") as step:
            take(step, debian.Archive(step, out / "apt", suite), out)
        shutil.rmtree(out / "apt")

    return cache.artifact(kind, cache.digest(suite, *inputs), make, keep=1)


def backports_qemu() -> Path:
    """Return the source of the newest QEMU that Debian has for the suite."""
    return fetched("backports-source", f"QEMU from {debian.BACKPORTS}",
                   debian.BACKPORTS, _unpack_qemu) / "qemu"


def python_libraries() -> Path:
    """Return what QEMU 11's configure wants, and Debian's source lacks."""
    names = ["python3-qemu-qmp", "python3-pycotap"]
    return fetched("python", "QEMU's Python libraries", debian.BACKPORTS,
                   lambda _, archive, out: archive.unpack(names, out),
                   names) / _PYTHON_PACKAGES


def _unpack_qemu(step: Step, archive: debian.Archive, out: Path) -> None:
    step.run("dpkg-source", "--no-copy", "--extract",
             archive.source_file("qemu", ".dsc"), Upstream(out).qemu_source)


def _make(out: Path) -> None:
    upstream, apt, unpacked = Upstream(out), out / "apt", out / "unpacked"
    with Step(f"fetching QEMU {QEMU_SERIES}", "fetch") as step:
        archive = debian.Archive(step, apt)
        _unpack_qemu(step, archive, out)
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
