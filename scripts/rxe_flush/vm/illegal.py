# SPDX-License-Identifier: GPL-2.0-or-later
"""Naming the cause when a program on an emulated CPU dies of SIGILL.

The guest's kernel prints the code at which a process took a fatal signal. So
the console has it even if the process was started by a script or by ssh.
"""

import re
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from .. import arch

_STATUS = 128 + signal.SIGILL
_MAX_READ = 1 << 20
_DUMP = re.compile(r"(?s)(.{1,15}?) (?:Tainted|Not tainted|Kdump).*?"
                   r"Code: ((?:\w\w )*)<(\w\w)>((?: \w\w)*)")
_REMEDY = f"build it with {arch.EMULATED_CFLAGS}, not -march=native"


class _Death(NamedTuple):
    process: str
    before: str  # bytes of code, as the kernel prints them
    at: str


def watch(console: Path) -> Callable[[int], str]:
    """Return `explain`, for a job that starts now."""
    start = console.stat().st_size
    return lambda status: explain(status, console, start=start)


def explain(status: int, *consoles: Path, start: int = 0) -> str:
    """Say what SIGILL has to do with this status, if anything."""
    if not status:
        return ""
    deaths = [it for console in consoles for it in _deaths(console, start)]
    for process, _, code in deaths:
        if arch.AVX512.match(code):
            return (f"{process} died of SIGILL at an AVX-512 instruction, "
                    f"which TCG does not emulate; {_REMEDY}")
    if status != _STATUS:
        return ""
    # A crash handler, such as UCX's, raises the signal again from elsewhere.
    if not deaths or deaths[-1].before.endswith(arch.SYSTEM_CALL):
        return (f"status {status} stands for SIGILL, at an unknown place. One "
                "cause is AVX-512, which TCG does not emulate; if the program "
                f"uses that, {_REMEDY}")
    process, _, code = deaths[-1]
    if arch.TRAP.match(code):
        return (f"{process} died of SIGILL at a trap that its compiler put "
                "there, as it would on any CPU")
    return (f"{process} died of SIGILL at the bytes {code[:17]}; if they are "
            f"an instruction that TCG does not emulate, {_REMEDY}")


def _deaths(console: Path, start: int) -> Iterator[_Death]:
    with console.open("rb") as log:
        log.seek(max(start, console.stat().st_size - _MAX_READ))
        text = log.read(_MAX_READ).decode(errors="replace")
    for part in text.split(" Comm: ")[1:]:
        if dump := _DUMP.match(part):
            yield _Death(dump[1], dump[2].strip(), dump[3] + dump[4])
