# SPDX-License-Identifier: GPL-2.0-or-later
"""What building needs of the host, and only root can give it."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import cache
from .errors import Error
from .paths import ARCHIVED, PACKAGED
from .process import SYSTEM_PATH
from .progress import say

# What builds a guest, and so what the rxe-flush package depends on.
GUEST_PACKAGES = """
    apt ca-certificates cpio debian-archive-keyring kmod mmdebstrap mount
    squashfs-tools uidmap xz-utils zstd
""".split()

_QEMU_PACKAGES = """
    bison dpkg-dev flex gcc libattr1-dev libc6-dev libfdt-dev libglib2.0-dev
    libisal-dev libpmem-dev libpmem2-dev libslirp-dev make ninja-build patch
    pkgconf python3-distlib python3-setuptools python3-venv python3-wheel
    rsync zlib1g-dev
""".split()

BUILD_PACKAGES = ([] if ARCHIVED else GUEST_PACKAGES if PACKAGED
                  else GUEST_PACKAGES + _QEMU_PACKAGES)

# Where packages have other names: a program or a file of each. What is not
# listed is taken to be there.
_PROGRAMS = {
    "apt": "apt-get", "dpkg-dev": "dpkg-source", "kmod": "modprobe",
    "ninja-build": "ninja", "pkgconf": "pkg-config",
    "squashfs-tools": "mksquashfs", "uidmap": "newuidmap", "xz-utils": "xz",
    **{name: name for name in """
        bison cpio flex gcc make mmdebstrap mount patch rsync zstd""".split()}}
_FILES = {
    "debian-archive-keyring": "share/keyrings/debian-archive-keyring.gpg",
    "libc6-dev": "include/stdio.h", "libfdt-dev": "include/libfdt.h",
    "libglib2.0-dev": "include/glib-2.0", "libisal-dev": "include/isa-l",
    "libpmem-dev": "include/libpmem.h", "libpmem2-dev": "include/libpmem2.h",
    "libslirp-dev": "include/slirp", "zlib1g-dev": "include/zlib.h"}

_SYSCTL = Path("/proc/sys")
# Settings that deny user namespaces: the value that does, and one that does
# not. The first is Ubuntu's, and the second is Debian's.
_NAMESPACE_SETTINGS = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "10000")}


def has_dpkg() -> bool:
    """Whether dpkg manages this host, rather than being a tool on it."""
    return (bool(shutil.which("dpkg-query"))
            and os.path.exists("/var/lib/dpkg/info/dpkg.list"))


def missing(packages: Sequence[str]) -> list[str]:
    if packages and has_dpkg():
        return _not_installed(packages)
    return [name for name in packages if not _is_evident(name)]


def _is_evident(name: str) -> bool:
    if name in _PROGRAMS:
        return bool(shutil.which(_PROGRAMS[name], path=SYSTEM_PATH))
    return name not in _FILES or os.path.exists(f"/usr/{_FILES[name]}")


def _not_installed(packages: Sequence[str]) -> list[str]:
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
    if not has_dpkg():
        return (f"install what Debian calls {' '.join(names)}, or use the "
                "archive that `rxe-flush package` makes, which needs none")
    return f"as root, run: apt-get install {' '.join(names)}"


def _install(names: list[str]) -> None:
    advice = how_to_install(names)
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if not has_dpkg() or sudo and not shutil.which("sudo"):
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


def no_namespaces() -> str | None:
    """Say what to do, if this user needs user namespaces and is denied."""
    if os.geteuid() == 0:
        return None
    trial = subprocess.run(["unshare", "--map-root-user", "--mount", "true"],
                           capture_output=True, text=True)
    if trial.returncode == 0:
        return None
    changes = [f"{name}={allows}"
               for name, (denies, allows) in _NAMESPACE_SETTINGS.items()
               if (path := _SYSCTL / name.replace(".", "/")).exists()
               and path.read_text().strip() == denies]
    remedy = (f"have root run: sysctl {' '.join(changes)}" if changes
              else "run as root, since a container or a sandbox denies them")
    return (f"{trial.stderr.strip()}; building needs user namespaces, so use "
            f"the archive, which builds nothing, or {remedy}")
