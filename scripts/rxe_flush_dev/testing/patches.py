# SPDX-License-Identifier: GPL-2.0-or-later
"""The rule that each patch to QEMU names its tests."""

import re
from collections.abc import Iterator
from pathlib import Path

from rxe_flush.build import qemu
from rxe_flush.errors import Error
from rxe_flush.paths import ROOT

from . import pyunit

_TRAILERS = {"Fails-without": "a test that fails without it",
             "Could-break": "a test of what it could break"}


def patch_tests(folder: Path = ROOT / "patches") -> None:
    tests = {test.id() for test in pyunit.discover("patches")[0]}
    if flaws := [f"{patch.relative_to(folder.parent)}: {flaw}"
                 for patch in sorted(folder.rglob("*.patch"))
                 for flaw in _flaws(patch.read_text(), tests)]:
        raise Error("\n".join(flaws))


def hook(variant: qemu.Variant) -> Path:
    """Return the only patch that the device cannot be built without."""
    return next(it for it in variant.patches if "-hook-" in it.name)


def with_hook(*others: Path) -> qemu.Variant:
    """Return Debian's QEMU with the hook, and only these other patches."""
    return qemu.Variant(only=frozenset([hook(qemu.Variant()), *others]))


def tests_of(patch: str, trailer: str) -> list[str]:
    return re.findall(rf"(?m)^{trailer}: *(.*)$", patch.partition("\n--- ")[0])


def _flaws(patch: str, tests: set[str]) -> Iterator[str]:
    for trailer, meaning in _TRAILERS.items():
        names = tests_of(patch, trailer)
        if not names:
            yield f"no '{trailer}:' line names {meaning}"
        yield from (f"tests/patches has no test {name!r}" for name in names
                    if name not in tests)
