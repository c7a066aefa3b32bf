# SPDX-License-Identifier: GPL-2.0-or-later
"""Choosing between KVM and TCG. /dev/kvm can exist and still not work."""

import contextlib
import functools
import os
import subprocess
from pathlib import Path

from .. import arch, cache, process
from ..build.artifacts import Artifacts
from ..errors import Error
from ..progress import say

_DEVICE = "/dev/kvm"

# Broken KVM tends to hang, so a trial ends when its console falls silent. One
# that is only slow, as when nested, goes on. Asking for KVM buys more time.
_SILENT_SECONDS = {"auto": 8, "kvm": 100}
_TRIAL_SECONDS = 300


def choose(wanted: str, artifacts: Artifacts) -> str:
    if wanted == "tcg":
        return "tcg"
    if not (problem := device_problem()):
        log = _trial(artifacts, wanted)
        if _booted(log):
            return "kvm"
        problem = f"a trial guest did not boot; see its console in {log}"
        if wanted != "kvm":
            problem += ", and try again with --accel kvm"
    if wanted == "kvm":
        raise Error(f"KVM does not work here: {problem}")
    _say_once(f"using TCG, which is slower than KVM, because {problem} "
              "(--accel tcg hides this)")
    return "tcg"


def device_problem() -> str | None:
    """Return why KVM cannot even be tried, and the remedy."""
    if os.access(_DEVICE, os.R_OK | os.W_OK):
        return None
    if os.path.exists(_DEVICE):
        return f"{_DEVICE} is closed to this user; join the group that owns it"
    return (f"{_DEVICE} is missing; enable virtualisation, or pass the device "
            "to this container")


@functools.cache
def _say_once(message: str) -> None:
    """One test suite may start many clusters."""
    say(message)


def _booted(log: Path) -> bool:
    return b"Unable to mount root" in log.read_bytes()


def _trial(artifacts: Artifacts, wanted: str) -> Path:
    """Return a trial's log. A failure stands, unless KVM is asked for."""
    def make(out: Path) -> None:
        say("trying whether KVM works here...")
        _boot_with_no_root(artifacts, out / "log", _SILENT_SECONDS[wanted])
        say("it does" if _booted(out / "log") else "it does not")
        tried.append(out)

    tried: list[Path] = []
    folder = cache.artifact("kvm", cache.digest(tuple(os.uname())), make)
    if wanted == "kvm" and not (tried or _booted(folder / "log")):
        with cache.lock("kvm"):
            make(folder)
    return folder / "log"


def _boot_with_no_root(artifacts: Artifacts, log: Path, silence: int) -> None:
    with log.open("wb") as output:
        guest = process.spawn(
            [artifacts.emulator, "-accel", "kvm", "-machine", arch.BOARD,
             "-cpu", arch.CPU, "-m", "512", "-nodefaults", "-display", "none",
             "-no-reboot", "-serial", "stdio", "-kernel",
             artifacts.image.kernel, "-append",
             f"{arch.KERNEL_CONSOLE} {arch.KERNEL_PRINTS_EARLY} panic=-1"],
            output, orphan_signal="KILL")
    try:
        for _ in range(_TRIAL_SECONDS // silence):
            size = log.stat().st_size
            with contextlib.suppress(subprocess.TimeoutExpired):
                guest.wait(silence)
            if log.stat().st_size == size:
                break
    finally:
        process.stop(guest)
