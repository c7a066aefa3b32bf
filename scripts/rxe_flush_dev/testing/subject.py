# SPDX-License-Identifier: GPL-2.0-or-later
"""Which QEMU and which kernel are being tested."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from unittest import mock

from rxe_flush.build import qemu
from rxe_flush.build.image import OVERRIDE, Image
from rxe_flush.vm.config import STABLE

# The rest of QEMU calls libc too, and orders that by atomics that are unseen.
# Its locks also break TSan's rules, so the device asserts the order of ours.
_TSAN_OPTIONS = ("halt_on_error=1 ignore_interceptors_accesses=1 "
                 "detect_deadlocks=0 report_mutex_bugs=0")


@dataclass(frozen=True)
class Subject:
    variant: qemu.Variant = field(default_factory=qemu.Variant)
    kernel: str = STABLE
    image: Image | None = None  # in place of that kernel's
    threaded: bool = False  # the NIC, and under ThreadSanitizer


_current = Subject()


def current() -> Subject:
    return _current


@contextlib.contextmanager
def chosen(subject: Subject) -> Iterator[None]:
    global _current
    previous, _current = _current, subject
    # By the environment, it also reaches the launchers that tests start.
    settings = {OVERRIDE: str(subject.image.folder)} if subject.image else {}
    if subject.threaded:
        settings["TSAN_OPTIONS"] = _TSAN_OPTIONS
    try:
        with mock.patch.dict(os.environ, settings):
            yield
    finally:
        _current = previous
