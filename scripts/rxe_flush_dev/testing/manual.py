# SPDX-License-Identifier: GPL-2.0-or-later
"""The manual's commands, for tests to run as they are written."""

import re

from rxe_flush.paths import ROOT


def block(page: str, *texts: str, language: str = "sh") -> str:
    """Return a page's one block of code that contains all these texts."""
    blocks = re.findall(rf"(?s)```{language}\n(.*?)```",
                        (ROOT / "docs" / page).read_text())
    found, = (block for block in blocks if all(t in block for t in texts))
    return str(found)
