# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's root file system and kernel, and layers of extra packages."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .. import arch, cache
from ..errors import UsageError
from ..paths import ROOT
from ..step import Step
from ..vm.config import BACKPORTS, STABLE
from . import debian

PACKAGES = f"""
    e2fsprogs ethtool gcc ibverbs-providers ibverbs-utils iproute2 iputils-ping
    kmod libc6-dev libibverbs-dev librdmacm-dev
    linux-headers-{arch.DEBIAN_NAME} linux-image-{arch.DEBIAN_NAME} make ndctl
    netbase openssh-client openssh-server pciutils perftest procps
    python3-pyverbs rdma-core rdmacm-utils sparse tiny-initramfs xz-utils
""".split()
WITHOUT_KERNEL = [name for name in PACKAGES if not name.startswith("linux-")]

BACKPORTS_SERIES = "7.3"
# Names an image's folder, which then stands in for every kernel's image.
OVERRIDE = "RXE_FLUSH_IMAGE"

_UNUSED_MODULES = """
    sound drivers/gpu drivers/media drivers/net/wireless drivers/net/ethernet
    drivers/iio drivers/staging drivers/comedi drivers/infiniband/hw
""".split()

_DPKG_OPTIONS = [
    "force-unsafe-io",
    "path-exclude=/usr/share/locale/*",
    "path-exclude=/usr/share/man/man*/*",
    *(f"path-exclude=*/lib/modules/*/kernel/{name}/*"
      for name in _UNUSED_MODULES),
]

# The kernel's package needs a maker of initramfs, and guests boot from ours.
# This one would run at once, and fail where a container cannot mount /proc.
_NO_INITRAMFS = ('chroot "$1" sh -ec \'dpkg-divert --no-rename "$0"; '
                 'ln -s ../bin/true "$0"\' /usr/sbin/update-tirfs')

# Not compressed: an emulated CPU is slow to decompress.
_SQUASHFS = ["-tar", "-noI", "-noD", "-noF", "-noX", "-no-fragments", "-b",
             "32K", "-no-duplicates", "-no-progress", "-root-mode", "755",
             "-root-uid", "0", "-root-gid", "0", "-exit-on-error"]

# It holds the time at which the file system was made, and its sizes.
_SUPERBLOCK_SIZE = 96

_CUSTOMIZE = ROOT / "scripts/guest/customize-image.sh"
_MAKE_LAYER = ROOT / "scripts/guest/make-layer.sh"


@dataclass(frozen=True)
class Image:
    folder: Path

    @property
    def disk(self) -> Path:
        return self.folder / "root.squashfs"

    @property
    def root(self) -> Path:
        """The same files unpacked, for compiling on the host's CPU."""
        return self.folder / "root"

    @property
    def kernel(self) -> Path:
        return self.folder / "vmlinux"

    @property
    def identity(self) -> tuple[str, bytes]:
        """The same recipe brings a newer kernel once Debian has one."""
        with self.disk.open("rb") as disk:
            return self.folder.name, disk.read(_SUPERBLOCK_SIZE)

    @property
    def release(self) -> str:
        modules, = (self.root / "usr/lib/modules").iterdir()
        return modules.name


def base(kernel: str = STABLE) -> Image:
    if folder := os.environ.get(OVERRIDE):
        image = Image(Path(folder).resolve())
        if not image.disk.is_file():
            raise UsageError(f"{OVERRIDE}: {folder} holds no guest image")
        return image
    if kernel == BACKPORTS:
        return cached("backports-image", [PACKAGES, BACKPORTS_SERIES],
                      _make_backports)
    return cached("image", PACKAGES, partial(install, "image", PACKAGES))


def cached(kind: str, inputs: object, make: Callable[[Path], None]) -> Image:
    key = cache.digest(debian.SUITE, inputs, _DPKG_OPTIONS, _SQUASHFS,
                       files=[_CUSTOMIZE])
    return Image(cache.artifact(kind, key, make, keep=2))


def layer(image: Image, packages: Sequence[str]) -> Path:
    """Return a disk with the files that installing these packages changes."""
    names = sorted(set(packages))
    key = cache.digest(image.identity, names, files=[_MAKE_LAYER])
    folder = cache.artifact("layer", key,
                            lambda out: _make_layer(image, names, out), keep=8)
    return folder / "layer.squashfs"


def backports_flavour(packages: Iterable[str]) -> str:
    """Choose what follows `linux-image-`, given the names that Debian has.

    Backports keeps earlier series for a time, and a later one may not suit
    the driver. So the newest of all is only the last resort.
    """
    pattern = re.compile(rf"linux-image-({re.escape(BACKPORTS_SERIES)}"
                         rf"(?:\.(\d+))?\+deb\d+-{arch.DEBIAN_NAME})")
    found = [(int(match[2] or 0), match[1])
             for match in map(pattern.fullmatch, packages) if match]
    return max(found)[1] if found else arch.DEBIAN_NAME


def _make_backports(out: Path) -> None:
    with Step(f"listing the kernels of {debian.BACKPORTS}", "fetch") as step:
        archive = debian.Archive(step, out / "apt", debian.BACKPORTS)
        flavour = backports_flavour(archive.names("linux-image-"))
    shutil.rmtree(out / "apt")
    kernel = [f"linux-{part}-{flavour}/{debian.BACKPORTS}"
              for part in ("headers", "image")]
    install("backports-image", [*WITHOUT_KERNEL, *kernel], out,
            extra_suites=[debian.BACKPORTS])


def install(kind: str, packages: Sequence[str], out: Path, *hooks: str,
            extra_suites: Sequence[str] = ()) -> None:
    """Make an image in `out`. The packages or the hooks bring one kernel."""
    image, tar = Image(out), out / "root.tar"
    with Step("building the guest image (about 2 minutes)", kind) as step:
        _mmdebstrap(step, tar, "--variant=apt",
                    f"--include={','.join(packages)}",
                    *(f"--dpkgopt={option}" for option in _DPKG_OPTIONS),
                    f"--essential-hook={_NO_INITRAMFS}",
                    *(f"--customize-hook={hook}" for hook in hooks),
                    f"--customize-hook=upload {_quote(_CUSTOMIZE)} /customize",
                    '--customize-hook=chroot "$1" sh /customize',
                    '--customize-hook=rm "$1/customize"',
                    extra_suites=extra_suites)
        squash(step, tar, image.disk)
        image.root.mkdir()
        step.run("tar", "-xf", tar, "-C", image.root, "--no-same-owner",
                 "--no-same-permissions", "--exclude=./dev/*")
        tar.unlink()
        _extract_kernel(step, image)


def _make_layer(image: Image, names: list[str], out: Path) -> None:
    old, new = out / "base.tar", out / "layer.tar"
    with Step(f"adding {', '.join(names)} to the guest", "layer") as step:
        step.run("tar", "-cf", old, "-C", image.root, "--owner=0", "--group=0",
                 "--exclude=./dev/*", "--exclude=./build", "--exclude=./tmp",
                 "--exclude=./etc/apt/sources.list", "--exclude=./usr/src/*",
                 "--exclude=./usr/lib/modules/*", ".")
        _mmdebstrap(
            step, Path("/dev/null"), "--variant=custom",
            f"--setup-hook=tar-in {_quote(old)} /",
            f"--customize-hook=upload {_quote(_MAKE_LAYER)} /layer.sh",
            f'--customize-hook=sh "$1/layer.sh" "$1" {shlex.join(names)}',
            f"--customize-hook=download /layer.tar {_quote(new)}")
        squash(step, new, out / "layer.squashfs")
        old.unlink()
        new.unlink()


def _quote(text: str | Path) -> str:
    return shlex.quote(str(text))


def _mmdebstrap(step: Step, target: Path, *options: str,
                extra_suites: Sequence[str] = ()) -> None:
    sources = [debian.source_line(suite=suite)
               for suite in (debian.SUITE, *extra_suites)]
    # INITRD: guests boot from an initramfs of ours.
    step.run("mmdebstrap", "--verbose", f"--architectures={arch.DEBIAN_NAME}",
             '--aptopt=Acquire::Retries "3"', *options, debian.SUITE, target,
             *sources, env={"INITRD": "No"})


def squash(step: Step, tar: Path, disk: Path) -> None:
    step.run("sh", "-c", 'exec mksquashfs - "$@" < "$0"', tar, disk,
             *_SQUASHFS)


def _extract_kernel(step: Step, image: Image) -> None:
    """Unpack the kernel once, rather than have each boot do it slowly."""
    packed = (image.root / "boot" / f"vmlinuz-{image.release}").read_bytes()
    payload = image.folder / "payload"
    payload.write_bytes(arch.compressed_kernel(packed))
    step.run("zstd", "--decompress", "--rm", payload, "-o", image.kernel)
