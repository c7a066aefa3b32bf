# SPDX-License-Identifier: GPL-2.0-or-later
"""Say what this host lacks, and how to get it."""

import argparse
import os
import platform
import pwd
import re
import shutil
from pathlib import Path

from .. import arch, cache, host
from ..build import debian
from ..errors import Error
from ..paths import ARCHIVED, PACKAGED, cache_dir
from ..vm import accel
from ..vm.config import GIB

_SUBORDINATE_IDS = [Path("/etc/subuid"), Path("/etc/subgid")]
_IDS_NEEDED = 65536
_SPACE_NEEDED = (1 if ARCHIVED else 3 if PACKAGED else 5) * GIB


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = ("It installs, builds and downloads nothing. The exit "
                     "status is 1 if anything that is needed is missing.")


def main(args: argparse.Namespace) -> int:
    status = 0
    building = () if ARCHIVED else (packages, namespaces, mirror)
    for check in (system, *building, cache_folder, kvm):
        name = check.__name__.replace("_", " ")
        try:
            print(f"ok       {name}: {check()}")
        except (Error, OSError) as problem:
            print(f"MISSING  {name}: {problem}")
            status = 1
    return status


# Each check returns what it found, or raises Error with the remedy.

def system() -> str:
    found = f"{platform.system()} {platform.release()} on {platform.machine()}"
    if (platform.system(), platform.machine()) != ("Linux", arch.NAME):
        raise Error(f"this is {found}; use Linux on {arch.NAME}")
    return found


def packages() -> str:
    if names := host.missing(host.BUILD_PACKAGES):
        raise Error(host.how_to_install(names))
    return f"all {len(host.BUILD_PACKAGES)} are installed"


def namespaces() -> str:
    if os.geteuid() == 0:
        return "root needs none"
    if why := host.no_namespaces():
        raise Error(why)
    try:
        user = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise Error(f"user {os.geteuid()} has no account; run as a user who "
                    "has one, or as root") from None
    ranges = [_id_ranges(path) for path in _SUBORDINATE_IDS]
    if not all(len(table.get(user, ())) >= _IDS_NEEDED for table in ranges):
        first = max([100_000, *(ids.stop for table in ranges
                                for ids in table.values())])
        free = f"{first}-{first + _IDS_NEEDED - 1}"
        raise Error(f"{user} has too few subordinate ids; as root, run: "
                    f"usermod --add-subuids {free} --add-subgids {free} "
                    f"{user}")
    return f"{user} can make them, and has subordinate ids"


def _id_ranges(path: Path) -> dict[str, range]:
    text = path.read_text() if path.exists() else ""
    return {user: range(int(first), int(first) + int(count)) for
            user, first, count in re.findall(r"(?m)^(.+):(\d+):(\d+)$", text)}


def mirror() -> str:
    # An address can hold a password, and people paste this report.
    return re.sub(r"//[^/]*@", "//", debian.mirror())


def cache_folder() -> str:
    folder = cache_dir()
    remedy = "set RXE_FLUSH_CACHE to another folder"
    nearest = next(path for path in (folder, *folder.parents)
                   if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise Error(f"this user cannot make files in {nearest}; {remedy}")
    if nearest == folder:
        cache.area("logs")  # refuses a folder that is not ours
    if not PACKAGED:
        cache.check_path("QEMU")
    free = shutil.disk_usage(nearest).free
    found = f"{folder} has {free / GIB:.1f} GiB free"
    if free < _SPACE_NEEDED:
        raise Error(f"{found}, and building takes up to "
                    f"{_SPACE_NEEDED // GIB}; free some, or {remedy}")
    return found


def kvm() -> str:
    if problem := accel.device_problem():
        return f"not needed, as guests run under TCG, but faster: {problem}"
    return "/dev/kvm is open, and is used if a trial boot succeeds"
