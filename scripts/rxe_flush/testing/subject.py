# SPDX-License-Identifier: GPL-2.0-or-later
"""Which QEMU and which kernel are being tested."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..build import qemu
from ..vm.config import STABLE


@dataclass(frozen=True)
class Subject:
    variant: qemu.Variant = field(default_factory=qemu.Variant)
    kernel: str = STABLE


_current = Subject()


def current() -> Subject:
    return _current


@contextlib.contextmanager
def chosen(subject: Subject) -> Iterator[None]:
    global _current
    previous, _current = _current, subject
    try:
        yield
    finally:
        _current = previous
