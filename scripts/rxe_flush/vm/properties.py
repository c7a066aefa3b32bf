# SPDX-License-Identifier: GPL-2.0-or-later
"""Asking the device whether it takes the user's properties and faults.

Only the device knows their names and grammar, so a QEMU that has nothing else
is started with each.
"""

import dataclasses
import difflib
import json
import re
import subprocess
from pathlib import Path

from .. import arch
from ..errors import Error, UsageError
from . import network
from .cmdline import DEVICE, DEVICE_ID
from .config import FAULT_PREFIX, Config, DeviceOption
from .options import option

_SCRIPT = "\n".join(map(json.dumps, [
    {"execute": "qmp_capabilities"},
    {"execute": "qom-get",
     "arguments": {"path": DEVICE_ID, "property": "fault-link-down"}},
    {"execute": "quit"}]))


def check(emulator: Path, config: Config) -> None:
    """Raise UsageError for the first option with which no guest can start."""
    if not config.device_options:
        return
    listing = _qemu(emulator, f"{DEVICE},help")
    known = dict(re.findall(r"(?m)^  ([^=\s]+)=(.*)", listing.stdout))
    if not known:
        raise Error(f"QEMU does not start: {listing.stderr.strip()}")
    for given in config.device_options:
        if given.name == f"{FAULT_PREFIX}peer":
            given = dataclasses.replace(
                given, value=network.peer_mac(config, given.value, 0))
        if problem := (_refusal(emulator, given) if given.name in known
                       else _unknown(given, known)):
            raise UsageError(f"{given.given_by}: {problem}")


def _qemu(emulator: Path, device: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        [emulator, "-machine", arch.BOARD, "-accel", "tcg", "-S",
         "-nodefaults", "-display", "none", "-qmp", "stdio", "-device",
         device], input=_SCRIPT, capture_output=True, text=True,
        errors="replace")


def _refusal(emulator: Path, given: DeviceOption) -> str | None:
    device = option(DEVICE, id=DEVICE_ID, **{given.name: given.value})
    result = _qemu(emulator, device)
    if result.returncode:
        # QEMU repeats the option before the cause.
        cause = result.stderr.rpartition(f"{device}: ")[2].strip()
        return cause if given.name in cause else f"{given.name}: {cause}"
    if '"return": false' not in result.stdout:
        return (f"with {given.name}={given.value} the port would never become "
                "active, which the command waits for")
    return None


def _unknown(given: DeviceOption, known: dict[str, str]) -> str:
    names = [name for name, text in known.items() if "QMP only" not in text]
    if given.name.startswith(FAULT_PREFIX):
        faults = [name.removeprefix(FAULT_PREFIX) for name in names
                  if name.startswith(FAULT_PREFIX)]
        return (f"unknown fault {given.name.removeprefix(FAULT_PREFIX)!r}; "
                f"choose from {', '.join(faults)}")
    close = difflib.get_close_matches(given.name.lower(), names, 1)
    return f"unknown property {given.name!r}; " + (
        f"did you mean {close[0]}?" if close
        else f"`rxe-flush qemu -device {DEVICE},help` lists them")
