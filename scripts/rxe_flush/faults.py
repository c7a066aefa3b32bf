# SPDX-License-Identifier: GPL-2.0-or-later
"""Reading --fault, so that a mistake is refused before anything is built."""

import argparse
import re
from collections.abc import Callable
from fractions import Fraction

from .vm.config import DeviceOption

_OPCODES = """
    any send write read compare-swap fetch-add flush atomic-write ack
    read-response atomic-ack flush-response atomic-write-response
""".split()
_NANOSECONDS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3,
                "ms": 10**6, "s": 10**9}
_QUANTITY = r"([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})\s*(\S*)"


def _chance(text: str) -> str:
    if match := re.fullmatch(_QUANTITY, text):
        # A bare 1 could mean 1% or all.
        percent = Fraction(match[1]) * (1 if match[2] else 100)
        if (match[2] in ("", "%") and text != "1"
                and (not percent or Fraction("0.0001") <= percent <= 100)):
            return match[1] + match[2]
    raise ValueError("a chance from 0.0001% to 100%, such as 1% or 0.01")


def _time(text: str) -> str:
    match = re.fullmatch(_QUANTITY, "0s" if text == "0" else text)
    if match and match[2] in _NANOSECONDS:
        time = round(Fraction(match[1]) * _NANOSECONDS[match[2]])
        if time <= 10 * _NANOSECONDS["s"]:
            return f"{time}ns"
    raise ValueError("a time of up to 10s, in ns, us, ms or s")


def number(text: str) -> str:
    if re.fullmatch(r"[0-9]{1,20}|0x[0-9a-f]{1,16}", text):
        if (value := int(text, 16 if "x" in text else 10)) < 1 << 64:
            return str(value)
    raise ValueError("a whole number below 2^64")


def _opcode(text: str) -> str:
    if (name := re.sub("[_ ]", "-", text)) in _OPCODES:
        return name
    raise ValueError(f"one of {', '.join(_OPCODES)}")


def _switch(text: str) -> str:
    if text in ("on", "off", "yes", "no", "true", "false"):
        return text
    raise ValueError("on or off")


_READERS: dict[str, Callable[[str], str]] = {
    "drop": _chance, "duplicate": _chance, "reorder": _chance,
    "corrupt": _chance, "delay": _time, "rnr": _chance,
    "persist-fail": _chance, "persist-delay": _time, "link-down": _switch,
    "seed": number, "opcode": _opcode, "qp": number, "nth": number}


def parse(text: str) -> list[DeviceOption]:
    """Read `[nodeK:]drop=1%,seed=7` as properties of the device."""
    node, settings = None, text.strip().lower()
    if match := re.fullmatch(r"(?:node)?([0-9]{1,9}):(.*)", settings):
        node, settings = int(match[1]), match[2]
    options = []
    for setting in settings.rstrip(",").split(","):
        name, _, value = (part.strip() for part in setting.partition("="))
        name = name.replace("_", "-").removeprefix("fault-")
        if name not in _READERS:
            raise argparse.ArgumentTypeError(
                f"unknown fault {name!r}; choose from {', '.join(_READERS)}")
        try:
            options.append(DeviceOption(f"fault-{name}", _READERS[name](value),
                                        node, "--fault"))
        except ValueError as wanted:
            raise argparse.ArgumentTypeError(
                f"{name} must be {wanted}, not {value!r}") from None
    return options
