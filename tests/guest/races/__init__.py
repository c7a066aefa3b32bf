# SPDX-License-Identifier: GPL-2.0-or-later
"""Twin programs with and without a timing bug. races.c says how to run them.

    program = self.program(*races.SOURCES)

They are model-labelled, and were written after public bug reports with no
knowledge of how `explore` searches.
"""

import re
from pathlib import Path

from rxe_flush.paths import ROOT

FOLDER = Path(__file__).parent.relative_to(ROOT)
_THEMES = ("bookkeeping", "ordering", "wakeups", "connecting", "cm",
           "teardown")

SOURCES = (*(FOLDER / f"{name}.c" for name in ("races", "common", *_THEMES)),
           FOLDER.parent / "verbs/lib.c")
HEADERS = (FOLDER / "races.h", FOLDER.parent / "verbs/lib.h")

# How many nodes each race uses.
NODES = {name: int(nodes) for source in SOURCES
         for name, nodes in re.findall(r"(?m)^RACE\((\w+), (\d)",
                                       (ROOT / source).read_text())}
NAMES = tuple(NODES)
