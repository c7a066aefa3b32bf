# SPDX-License-Identifier: GPL-2.0-or-later
"""Finding the few disturbances that a failure needs, by delta debugging."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..progress import indent
from ..vm.disturbances import Disturbance

Words = tuple[str, ...]
# Runs with each list in turn. For a run that fails as before, it yields the
# disturbances that took place, and for any other None. It may run ahead.
Attempts = Callable[[Iterable[Words]], Iterator[Sequence[Disturbance] | None]]

MAX_RUNS = 400


class Needs(NamedTuple):
    """Some disturbances with which it fails."""

    disturbances: Sequence[Disturbance]
    is_minimal: bool = True  # none of them can be left out

    def __str__(self) -> str:
        if not self.disturbances:
            return "it needs no disturbance"
        these = ("this disturbance" if len(self.disturbances) == 1
                 else f"these {len(self.disturbances)} disturbances")
        lead = (f"it needs {these}" if self.is_minimal else
                f"shrinking stopped after {MAX_RUNS} runs, at {these}")
        return f"{lead}:\n{indent(map(str, self.disturbances))}"


def words_of(disturbances: Iterable[Disturbance]) -> Words:
    return tuple(dict.fromkeys(it.word for it in disturbances))


def shrink(disturbances: Sequence[Disturbance], attempts: Attempts) -> Needs:
    tried: set[Words] = set()
    size = len(disturbances)
    while words := words_of(disturbances):
        # One more than may run, to know whether any are left.
        untried: dict[Words, None] = {}
        for candidate in _candidates(words, size):
            if candidate not in tried:
                untried[candidate] = None
            if len(tried) + len(untried) > MAX_RUNS:
                break
        allowed = [*untried][:MAX_RUNS - len(tried)]
        for candidate, fewer in zip(allowed, attempts(allowed)):
            tried.add(candidate)
            if fewer is not None:
                size, disturbances = len(disturbances) - len(fewer), fewer
                break
        else:
            return Needs(disturbances, len(allowed) == len(untried))
    return Needs(disturbances)


def _candidates(words: Words, size: int) -> Iterator[Words]:
    """Leave out stretches of this size, and then ever shorter ones.

    That may renumber later occasions, so the last go first.
    """
    size = max(size, 1)
    while size:
        for end in range(len(words), 0, -size):
            yield words[:max(end - size, 0)] + words[end:]
        size = (size + 1) // 2 * (size > 1)
