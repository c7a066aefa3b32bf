# SPDX-License-Identifier: GPL-2.0-or-later
"""Changing a device's faults while it runs."""

import contextlib
from collections.abc import Mapping

from ..errors import UsageError
from .cmdline import DEVICE_ID
from .config import FAULT_PREFIX
from .monitor import Monitor, QmpError

_AIM = ("opcode", "qp", "nth", "seed")
_BOOLEANS = {"on": True, "true": True, "yes": True,
             "off": False, "false": False, "no": False}


def change(monitor: Monitor, faults: Mapping[str, object]) -> dict[str, str]:
    """Set all of these or none, and return what they replaced."""
    types = {entry["name"].removeprefix(FAULT_PREFIX): entry["type"]
             for entry in monitor.execute("qom-list", {"path": DEVICE_ID})
             if entry["name"].startswith(FAULT_PREFIX)}
    if unknown := sorted(faults.keys() - types.keys()):
        raise UsageError(f"unknown fault {unknown[0]!r}; choose from "
                         f"{', '.join(sorted(types))}")
    before: dict[str, str] = {}
    # The aim comes first, and what cannot be taken back comes last.
    for name in sorted(faults, key=lambda n: (n not in _AIM, "fatal" in n)):
        where = {"path": DEVICE_ID, "property": FAULT_PREFIX + name}
        try:
            value = _typed(str(faults[name]), types[name])
            old = {}
            if "fatal" not in name:
                old[name] = str(monitor.execute("qom-get", {**where}))
            monitor.execute("qom-set", {**where, "value": value})
            before |= old
        except (ValueError, QmpError) as error:
            with contextlib.suppress(UsageError):
                change(monitor, before)
            raise UsageError(f"{name}={faults[name]}: "
                             + str(error).removeprefix("qom-set: ")) from None
    return before


def _typed(text: str, kind: str) -> object:
    if kind == "bool":
        if text.lower() not in _BOOLEANS:
            raise ValueError("it must be on or off")
        return _BOOLEANS[text.lower()]
    if "int" not in kind:
        return text
    try:
        return int(text, 16 if "x" in text.lower() else 10)
    except ValueError:
        raise ValueError("it must be a whole number") from None
