# SPDX-License-Identifier: GPL-2.0-or-later
"""Finding the few disturbances that a failure needs, by delta debugging."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from ..progress import indent
from ..vm.disturbances import Disturbance

Words = tuple[str, ...]
# Runs with each list in turn. For the first run that fails as before, it
# returns the disturbances that took place.
FirstFailure = Callable[[Iterable[Words]], Sequence[Disturbance] | None]

MAX_RUNS = 400


def words_of(disturbances: Iterable[Disturbance]) -> Words:
    return tuple(dict.fromkeys(it.word for it in disturbances))


def shrink(disturbances: Sequence[Disturbance],
           first_failure: FirstFailure) -> Sequence[Disturbance]:
    """Return some with which it fails, and of which none can be left out.

    After MAX_RUNS, that last part is not known.
    """
    tried: set[Words] = set()

    def untried(candidates: Iterable[Words]) -> Iterator[Words]:
        for words in candidates:
            if words not in tried and len(tried) < MAX_RUNS:
                tried.add(words)
                yield words

    size = len(disturbances)
    while words := words_of(disturbances):
        fewer = first_failure(untried(_candidates(words, size)))
        if fewer is None:
            break
        size, disturbances = len(disturbances) - len(fewer), fewer
    return disturbances


def _candidates(words: Words, size: int) -> Iterator[Words]:
    """Leave out stretches of this size, and then ever shorter ones.

    That may renumber later occasions, so the last go first.
    """
    size = max(size, 1)
    while size:
        for end in range(len(words), 0, -size):
            yield words[:max(end - size, 0)] + words[end:]
        size = (size + 1) // 2 * (size > 1)


def describe(disturbances: Sequence[Disturbance]) -> str:
    if not disturbances:
        return "it needs no disturbance"
    these = ("this disturbance" if len(disturbances) == 1
             else f"these {len(disturbances)} disturbances")
    return f"it needs {these}:\n{indent(map(str, disturbances))}"
