# SPDX-License-Identifier: GPL-2.0-or-later
"""What the benchmark finds, as a table and as JSON."""

import dataclasses
import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass
class Series:
    """The repeated measurements of one thing."""

    label: str
    samples: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        return (f"{figure(self.median)} ({figure(min(self.samples))}-"
                f"{figure(max(self.samples))})")


@dataclass
class Row:
    """A measure of ours, and what it is compared with."""

    name: str
    unit: str
    ours: Series
    other: Series
    lower_is_better: bool = False

    @property
    def ratio(self) -> float | None:
        """How many times better ours is."""
        top, bottom = self.ours.median, self.other.median
        if self.lower_is_better:
            top, bottom = bottom, top
        return top / bottom if bottom else None


def interleave(repeats: int, *measures: Callable[[], None]) -> None:
    """Take turns, so that a change in the host's load hits all alike."""
    for _ in range(repeats):
        for measure in measures:
            measure()


def sample(repeats: int,
           *measures: tuple[str, Callable[[], float]]) -> list[Series]:
    """Return a series for each label. The measures take turns."""
    rounds = [[measure() for _, measure in measures] for _ in range(repeats)]
    return [Series(label, list(samples))
            for (label, _), samples in zip(measures, zip(*rounds))]


def compare(name: str, unit: str, repeats: int, ours: Callable[[], float],
            other_label: str, other: Callable[[], float],
            lower_is_better: bool = False) -> Row:
    first, second = sample(repeats, ("", ours), (other_label, other))
    return Row(name, unit, first, second, lower_is_better)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(rows: Sequence[Row], limits: Sequence[Series]) -> str:
    cells = [["measure", "rxe-flush", "compared with", "", "ratio"]]
    cells += [[f"{row.name}, {row.unit}", str(row.ours), str(row.other),
               row.other.label,
               "-" if row.ratio is None else f"{figure(row.ratio)}x"]
              for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip()
             for line in cells]
    return "\n".join([
        *lines, "", "Medians, with the least and the most in brackets. "
        "A ratio above 1 favours the first.", "", "This host's limits:",
        *(f"  {limit.label}: {limit}" for limit in limits)])


def as_json(rows: Sequence[Row], limits: Sequence[Series],
            setting: Mapping[str, object]) -> str:
    def series(it: Series) -> dict[str, object]:
        return {**dataclasses.asdict(it), "median": it.median}

    return json.dumps({
        "setting": setting,
        "measures": [{"name": row.name, "unit": row.unit,
                      "rxe-flush": series(row.ours),
                      "compared-with": series(row.other), "ratio": row.ratio}
                     for row in rows],
        "limits": [series(limit) for limit in limits]}, indent=1) + "\n"
