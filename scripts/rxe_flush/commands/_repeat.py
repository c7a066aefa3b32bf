# SPDX-License-Identifier: GPL-2.0-or-later
"""The command line that repeats one of a search's runs."""

import os
import sys
from collections.abc import Collection, Sequence

from ..paths import ROOT


def command_with(options: Sequence[str], dropped: Collection[str],
                 dropped_flags: Collection[str] = (), name: str | None = None,
                 end: int = 0) -> list[str]:
    """Return this command, with `options` in place of the search's own.

    Its last `end` words are left out.
    """
    launcher = os.path.relpath(ROOT / "rxe-flush")
    argv = [str(ROOT / "rxe-flush") if launcher.startswith("..")
            else f"./{launcher}", name or sys.argv[1]]
    words = iter(sys.argv[2:len(sys.argv) - end])
    for word in words:
        if word in dropped:
            next(words)
        elif word.partition("=")[0] not in (*dropped, *dropped_flags):
            argv.append(word)
    return [*argv, *options]
