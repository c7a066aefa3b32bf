# SPDX-License-Identifier: GPL-2.0-or-later
"""Changing a device's faults while it runs."""

import contextlib
from collections.abc import Mapping, Sequence

from ..errors import UsageError
from .cmdline import DEVICES
from .config import FAULT_PREFIX
from .monitor import Monitor, QmpError

_AIM = ("opcode", "qp", "peer", "nth", "chance", "seed")
_BOOLEANS = {"on": True, "true": True, "yes": True,
             "off": False, "false": False, "no": False}


def change(monitor: Monitor, device: str, faults: Mapping[str, object],
           other_names: Sequence[str] = ()) -> dict[str, str]:
    """Set all of these or none, and return what they replaced."""
    path = f"{DEVICES}/{device}"
    types = {entry["name"].removeprefix(FAULT_PREFIX): entry["type"]
             for entry in monitor.execute("qom-list", {"path": path})
             if entry["name"].startswith(FAULT_PREFIX)}
    if unknown := sorted(faults.keys() - types.keys()):
        raise UsageError(f"unknown fault {unknown[0]!r}; choose from "
                         f"{', '.join(sorted([*types, *other_names]))}")
    values = {name: boolean(name, value) if types[name] == "bool"
              else number(name, value) if "int" in types[name] else str(value)
              for name, value in faults.items()}
    before: dict[str, str] = {}
    # The aim comes first, and what cannot be taken back comes last.
    for name in sorted(faults, key=lambda n: (n not in _AIM, "fatal" in n)):
        where = {"path": path, "property": FAULT_PREFIX + name}
        try:
            old = {}
            if "fatal" not in name:
                old[name] = str(monitor.execute("qom-get", {**where}))
            monitor.execute("qom-set", {**where, "value": values[name]})
            before |= old
        except QmpError as error:
            with contextlib.suppress(UsageError):
                change(monitor, device, before)
            raise UsageError(f"{name}={faults[name]}: "
                             + str(error).removeprefix("qom-set: ")) from None
    return before


def boolean(name: str, value: object) -> bool:
    if str(value).lower() not in _BOOLEANS:
        raise UsageError(f"{name}={value}: it must be on or off")
    return _BOOLEANS[str(value).lower()]


def number(name: str, value: object) -> int:
    try:
        return int(str(value), 16 if "x" in str(value).lower() else 10)
    except ValueError:
        raise UsageError(f"{name}={value}: it must be a whole "
                         "number") from None
