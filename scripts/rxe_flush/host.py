# SPDX-License-Identifier: GPL-2.0-or-later
"""Installing the host's own packages: the one step that needs root."""

import os
import shutil
import subprocess
from collections.abc import Sequence

from . import cache
from .errors import Error
from .paths import PACKAGED
from .process import SYSTEM_PATH
from .progress import say

# What builds a guest, and so what the rxe-flush package depends on.
GUEST_PACKAGES = """
    ca-certificates cpio debian-archive-keyring kmod mmdebstrap mount
    squashfs-tools uidmap xz-utils zstd
""".split()

_QEMU_PACKAGES = """
    bison dpkg-dev flex gcc libattr1-dev libc6-dev libfdt-dev libglib2.0-dev
    libisal-dev libpmem-dev libpmem2-dev libslirp-dev make ninja-build patch
    pkgconf python3-distlib python3-setuptools python3-venv python3-wheel
    rsync zlib1g-dev
""".split()

BUILD_PACKAGES = GUEST_PACKAGES + ([] if PACKAGED else _QEMU_PACKAGES)


def missing(packages: Sequence[str]) -> list[str]:
    if not shutil.which("dpkg-query"):
        raise Error("this host is not Debian; use Debian 12 or 13, for "
                    "example in a container")
    listing = subprocess.run(
        ["dpkg-query", "--show", "--showformat",
         "${Package} ${db:Status-Status}\n", *packages],
        capture_output=True, text=True).stdout.splitlines()
    return [name for name in packages if f"{name} installed" not in listing]


def require(packages: Sequence[str]) -> None:
    """Install whichever of these packages the host lacks."""
    if not missing(packages):
        return
    with cache.lock("apt"):
        if names := missing(packages):
            _install(names)


def how_to_install(names: Sequence[str]) -> str:
    return f"as root, run: apt-get install {' '.join(names)}"


def _install(names: list[str]) -> None:
    advice = how_to_install(names)
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if sudo and not shutil.which("sudo"):
        raise Error(f"host packages are missing; {advice}")
    say(f"installing host packages: {' '.join(names)}")
    root = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive",
            f"PATH={SYSTEM_PATH}"]
    apt = [*root, "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300", "-o",
           "Dpkg::Use-Pty=0"]
    path = cache.area("logs") / "host-packages.log"
    # Not a Step, because sudo needs the terminal.
    with path.open("wb") as log:
        # Finish any installation that Ctrl-C cut short, or apt will refuse.
        subprocess.run([*root, "dpkg", "--configure", "--pending"],
                       stdout=log, stderr=log)
        # One unreachable third-party source is no reason to stop.
        subprocess.run([*apt, "update"], stdout=log, stderr=log)
        install = subprocess.run(
            [*apt, "install", "-y", "--no-install-recommends", *names],
            stdout=log, stderr=subprocess.PIPE)
        log.write(install.stderr)
    if install.returncode != 0:
        raise Error("installing host packages failed:\n"
                    f"{install.stderr.decode(errors='replace')}"
                    f"The whole log is {path}; {advice}")
