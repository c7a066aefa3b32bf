# SPDX-License-Identifier: GPL-2.0-or-later
"""What a seeded run read and did, by which a later one is known to repeat it.

A node's digest covers its output, its writes to shares, the frames that it has
received, and where its CPUs were at the end of each window.
"""

import contextlib
import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from .. import cache, disk
from ..errors import UsageError

VARIABLE = "the variable "

_FORMAT = "rxe-flush journal 1"
_MAX_STANDS = 1 << 14  # then every other one is dropped
_MAX_INPUTS = 1 << 20
_MAX_FILE_SIZE = 1 << 30
_KEPT = 200
_NAMED = 5


class _Stand(NamedTuple):
    time_ns: int
    sent: int  # a hash of all that the launcher has sent to the guests
    digests: dict[str, int]


class Journal:
    def __init__(self, inputs: Mapping[str, int] | None = None) -> None:
        self.inputs = dict(inputs or {})
        self.digest = ""
        self.is_over = False  # and what follows only looks at the guests
        self._stands: dict[int, _Stand] = {}
        self._count = self._sent = 0
        self._stride = 1

    def note_input(self, name: str, value: int) -> None:
        if len(self.inputs) < _MAX_INPUTS and not self.is_over:
            self.inputs.setdefault(name, value)

    def note_sent(self, data: bytes) -> None:
        self._sent = zlib.crc32(data, self._sent)

    def note_stand(self, time_ns: int, digests: Mapping[int, int]) -> None:
        if self.is_over:
            return
        stand = _Stand(time_ns, self._sent,
                       {f"node{k}": digests[k] for k in sorted(digests)})
        self.digest = hashlib.sha256(
            repr((self.digest, *stand)).encode()).hexdigest()[:16]
        if self._count % self._stride == 0:
            self._stands[self._count] = stand
        self._count += 1
        if len(self._stands) > _MAX_STANDS:
            self._stride *= 2
            self._stands = {number: it for number, it in self._stands.items()
                            if number % self._stride == 0}

    def differences(self, earlier: "Journal",
                    describe: Callable[[str], str]) -> list[str]:
        """`describe` words an input's name."""
        now, then = self.inputs, earlier.inputs
        # A file that only one run has is one that the other did not read.
        changed = list(dict.fromkeys(
            describe(name) for name in now | then
            if now.get(name) != then.get(name)
            and (name in now and name in then or name.startswith(VARIABLE))))
        lines = [f"this input has changed: {it}" for it in changed[:_NAMED]]
        if len(changed) > _NAMED:
            lines.append(f"and so have {len(changed) - _NAMED} more")
        if self.digest != earlier.digest:
            return [*lines, self._parting(earlier, bool(changed))]
        return lines and [*lines, "the guests still did the same"]

    def _parting(self, earlier: "Journal", explained: bool) -> str:
        agreed = 0
        for number in sorted(self._stands.keys() & earlier._stands.keys()):
            now, then = self._stands[number], earlier._stands[number]
            if now == then:
                agreed = now.time_ns
                continue
            nodes = [name for name in now.digests | then.digests
                     if now.digests.get(name) != then.digests.get(name)]
            text = (f"the runs part between {agreed / 1e9:.6f} s and "
                    f"{min(now.time_ns, then.time_ns) / 1e9:.6f} s"
                    + f", on {', '.join(nodes)}" * bool(nodes))
            if now.sent != then.sent:
                return (f"{text}: the guests were given other commands or "
                        "other standard input")
            return text + (", though no input that is followed has changed"
                           * (not explained))
        return (f"the runs agree up to {agreed / 1e9:.6f} s, and end "
                "differently")

    def write(self, path: Path) -> None:
        """Whole or not at all, as another run may be reading it."""
        with disk.writing(path), tempfile.TemporaryDirectory(
                dir=path.parent, prefix=".") as folder:
            Path(folder, "new").write_text(json.dumps({
                "format": _FORMAT, "digest": self.digest,
                "inputs": self.inputs, "stands": self._stands}) + "\n")
            Path(folder, "new").replace(path)

    @staticmethod
    def read(path: Path) -> "Journal | None":
        try:
            with path.open("rb") as file:
                stored = json.loads(file.read(_MAX_FILE_SIZE))
            if stored["format"] != _FORMAT:
                raise ValueError
            journal = Journal(stored["inputs"])
            journal.digest = str(stored["digest"])
            journal._stands = {
                int(number): _Stand(int(time_ns), sent, dict(digests))
                for number, (time_ns, sent, digests)
                in stored["stands"].items()}
        except FileNotFoundError:
            return None
        except (ValueError, TypeError, KeyError, AttributeError,
                RecursionError):
            raise UsageError(f"{path} is not a journal of this release; it "
                             "was left as it is") from None
        return journal


def kept_path(*identity: object) -> Path:
    """Return where the cache keeps the last journal of such a run."""
    folder = cache.area("journals")
    with contextlib.suppress(FileNotFoundError):
        for old in sorted(folder.glob("*.json"),
                          key=os.path.getmtime)[:-_KEPT]:
            old.unlink()
    return folder / f"{cache.digest(_FORMAT, *identity)}.json"
