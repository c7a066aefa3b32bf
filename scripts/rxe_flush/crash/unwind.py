# SPDX-License-Identifier: GPL-2.0-or-later
"""From a store's registers and the top of its stack to its calls.

It follows the files' own call frame information, as readelf prints it, and
stops where that says anything unusual. It never guesses at a caller.
"""

import bisect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .. import arch

_MAX_CALLS = 16
_WORD = 8
_ENTRY = re.compile(r" FDE .* pc=([0-9a-f]+)\.\.([0-9a-f]+)\n((?:.+\n)*)")
# How a function begins, and so stays if it has no table.
_AT_ENTRY = {"CFA": f"{arch.STACK_POINTER}+{_WORD}", "ra": f"c-{_WORD}"}


@dataclass(frozen=True)
class Store:
    pc: int
    sp: int
    bp: int
    stack: bytes

    def word(self, address: int) -> int | None:
        at = address - self.sp
        if not 0 <= at <= len(self.stack) - _WORD:
            return None
        return int.from_bytes(self.stack[at:at + _WORD], "little")


class Frames:
    """One file's call frame information."""

    def __init__(self, printed: str) -> None:
        self._entries = sorted((int(start, 16), int(end, 16), table) for
                               start, end, table in _ENTRY.findall(printed))

    def rules(self, address: int) -> dict[str, str] | None:
        index = bisect.bisect(self._entries, (address + 1,)) - 1
        if index < 0 or address >= self._entries[index][1]:
            return None
        # A register that is kept in another is written "r9 (r9)".
        table = re.sub(r" \(\w+\)", "", self._entries[index][2])
        rows = [line.split() for line in table.splitlines()]
        begun = [row for row in rows[1:] if int(row[0], 16) <= address]
        return dict(zip(rows[0], begun[-1])) if begun else _AT_ENTRY


class Unwinder:
    def __init__(self, loaded: str, readelf: Callable[[str], str]) -> None:
        """`loaded` has a line "0xBASE FILE" for each file of each process."""
        self._files: dict[int, set[str]] = {}
        for base, name in re.findall(r"(?m)^0x([0-9a-f]{1,16}) (.+)$", loaded):
            self._files.setdefault(int(base, 16), set()).add(name)
        self._bases = sorted(self._files)
        self._readelf = readelf
        self._frames: dict[str, Frames] = {}

    def stack(self, store: Store) -> str:
        """Return a line "FILE+0xADDRESS" for each call, like the witness."""
        return "".join(f"{name}+{offset:#x}\n"
                       for name, offset in self._calls(store))

    def _calls(self, store: Store) -> Iterator[tuple[str, int]]:
        pc = store.pc
        registers: dict[str, int | None] = {arch.STACK_POINTER: store.sp,
                                            arch.FRAME_POINTER: store.bp}
        for _ in range(_MAX_CALLS):
            if not (found := self._find(pc)):
                return
            name, offset, rules = found
            yield name, offset
            register, _, distance = rules["CFA"].partition("+")
            if not (base := registers.get(register)):
                return
            frame = registers[arch.STACK_POINTER] = base + int(distance)
            if (saved := rules.get(arch.FRAME_POINTER, "u")) != "u":
                registers[arch.FRAME_POINTER] = _restore(store, frame, saved)
            if not (back := _restore(store, frame, rules.get("ra", "u"))):
                return
            pc = back - 1  # in the call itself, and so on its line

    def _find(self, pc: int) -> tuple[str, int, dict[str, str]] | None:
        """Programs with a fixed address all have the base 0."""
        if not (index := bisect.bisect(self._bases, pc)):
            return None
        offset = pc - self._bases[index - 1]
        found = [(name, offset, rules)
                 for name in self._files[self._bases[index - 1]]
                 if (rules := self._frames_of(name).rules(offset))]
        return found[0] if len(found) == 1 else None

    def _frames_of(self, name: str) -> Frames:
        if name not in self._frames:
            self._frames[name] = Frames(self._readelf(name))
        return self._frames[name]


def _restore(store: Store, frame: int, rule: str) -> int | None:
    match = re.fullmatch(r"c([-+]\d+)", rule)
    return store.word(frame + int(match[1])) if match else None
