# SPDX-License-Identifier: GPL-2.0-or-later
"""Choosing between KVM and TCG. /dev/kvm can exist and still not work."""

import contextlib
import os
import subprocess
from pathlib import Path

from .. import cache, process
from ..build.artifacts import Artifacts
from ..errors import Error
from ..progress import say

_TRIAL_SECONDS = 8


def choose(wanted: str, artifacts: Artifacts) -> str:
    if wanted == "tcg":
        return "tcg"
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        problem = "/dev/kvm is missing, or not open to this user"
    else:
        log = _trial(artifacts, retry=wanted == "kvm") / "log"
        if _booted(log):
            return "kvm"
        problem = f"a trial guest did not boot; see {log}"
    if wanted == "kvm":
        raise Error(f"KVM does not work here: {problem}")
    return "tcg"


def _booted(log: Path) -> bool:
    return b"Unable to mount root" in log.read_bytes()


def _trial(artifacts: Artifacts, retry: bool) -> Path:
    """Boot a kernel with no root, once for each kind of host."""
    def make(out: Path) -> None:
        say("trying whether KVM works here...")
        with (out / "log").open("wb") as log:
            guest = process.spawn(
                [artifacts.emulator, "-accel", "kvm", "-cpu", "max", "-m",
                 "512", "-machine", "q35", "-nodefaults", "-display", "none",
                 "-no-reboot", "-serial", "stdio", "-kernel",
                 artifacts.image.kernel, "-append",
                 "console=ttyS0 quiet panic=-1"], log, orphan_signal="KILL")
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                guest.wait(_TRIAL_SECONDS)
        finally:
            process.stop(guest)
        say("it does" if _booted(out / "log") else "it does not")

    key = cache.digest(tuple(os.uname()))
    folder = cache.artifact("kvm", key, make)
    if retry and not _booted(folder / "log"):
        with cache.lock("kvm"):
            make(folder)
    return folder
