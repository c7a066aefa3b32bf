# SPDX-License-Identifier: GPL-2.0-or-later
"""The device's `-d guest_errors` lines, of which a guest can cause any number.

They come through a pipe, and only the first and the last few are kept.
"""

import collections
import os
import re
import threading

_KEPT = 10
_MAX_LINE = 1000


class Refusals:
    def __init__(self) -> None:
        """Give `fd` to QEMU, and then close it."""
        self._first: list[str] = []
        self._last: collections.deque[str] = collections.deque(maxlen=_KEPT)
        self._count = 0
        source, self.fd = os.pipe()
        self._reader = threading.Thread(target=self._read, args=[source],
                                        daemon=True)
        self._reader.start()

    @property
    def qemu_args(self) -> list[str]:
        return ["-d", "guest_errors", "-D", f"/dev/fd/{self.fd}"]

    def lines(self, ended: bool) -> list[str]:
        """Return what QEMU has logged, and all of it if it has ended."""
        if ended:
            self._reader.join()
        left_out = self._count - len(self._first) - len(self._last)
        gap = [f"... {left_out} more ..."] if left_out else []
        return [*self._first, *gap, *self._last]

    def _read(self, source: int) -> None:
        with open(source, errors="replace") as log:
            while line := log.readline(_MAX_LINE):
                # Findings have a report of their own, and may be suppressed.
                if re.match(r"rxf\d: (?!sanitizer: )", line):
                    self._count += 1
                    kept = self._first if self._count <= _KEPT else self._last
                    kept.append(line.removeprefix("rxf0: ").rstrip())
