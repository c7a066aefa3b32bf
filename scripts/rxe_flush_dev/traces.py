# SPDX-License-Identifier: GPL-2.0-or-later
"""Reading a trace, and drawing the README's picture of one.

    python3 -m rxe_flush_dev.traces TRACE > docs/trace.svg
"""

import json
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

Event = dict[str, Any]
Arrow = tuple[Event, Event]

_WIDTH, _TOP, _PITCH = 880, 78, 19
_COLUMNS = (300, 400, 620)
_BLUE, _GREY, _RED = "#2f6fb0", "#555555", "#c0392b"


def read(path: Path) -> tuple[list[Event], list[Arrow]]:
    """Return a trace's events, and the pairs of them that arrows join."""
    entries = json.loads(path.read_text())["traceEvents"]
    names = {(it["name"], it["tid"]): it["args"].get("name")
             for it in entries if it["ph"] == "M"}
    events = {(it["tid"], it["ts"]): {
        "name": it["name"], "ns": round(it["ts"] * 1000),
        "process": names["process_name", it["pid"]],
        "track": names["thread_name", it["tid"]], **it["args"]}
        for it in entries if it["ph"] == "X"}
    ends = [events[it["tid"], it["ts"]] for it in entries if it["ph"] in "sf"]
    return list(events.values()), list(zip(ends[::2], ends[1::2]))


def _text(x: float, y: float, text: str, anchor: str, fill: str) -> str:
    return (f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" '
            f'fill="{fill}">{escape(text)}</text>')


def _path(path: str, colour: str, style: str = "") -> str:
    return f'<path d="{path}" fill="none" stroke="{colour}" {style}/>'


def _row(event: Event, x: int, y: int, arrives: bool) -> Iterator[str]:
    name, middle = event["name"], sum(_COLUMNS[1:]) // 2
    if event["kind"] == "packet":
        colour = _GREY if arrives else _RED
        yield _path(f"M{x} {y}H{2 * middle - x if arrives else middle + 50}",
                    colour, 'marker-end="url(#tip)"' * arrives)
        yield _text(middle, y - 4, name.removeprefix("tx ")
                    + ", again" * event.get("again", 0), "middle", colour)
        if not arrives:
            yield _text(middle + 50, y + 4, "\u2715 lost", "start", _RED)
        return
    colour = _RED if "why" in event else "black"
    name += f": {event['why']}" if "why" in event else ""
    name += f" at {event['source'].split()[0]}" if "source" in event else ""
    yield f'<circle cx="{x}" cy="{y}" r="3.5" fill="{colour}"/>'
    yield (_text(x - 9, y + 4, name, "end", colour) if x == _COLUMNS[0]
           else _text(x + 9, y + 4, name, "start", colour))


def draw(events: list[Event], arrows: list[Arrow]) -> Iterator[str]:
    """Draw one thread, its QP and its peer, with a row for each event."""
    rows = [it for it in events if it["name"].startswith("tx ") or it["kind"]
            in ("post", "effect", "drop", "completion", "poll")]
    tracks = dict.fromkeys((it["process"], it["track"]) for it in rows)
    columns = dict(zip(tracks, _COLUMNS, strict=True))
    places = {it["ns"]: (columns[it["process"], it["track"]],
                         _TOP + _PITCH * row) for row, it in enumerate(rows)}
    height = _TOP + _PITCH * len(rows)
    yield (f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" '
           f'height="{height}" font-family="sans-serif" font-size="12">')
    yield ('<marker id="tip" markerWidth="7" markerHeight="6" refX="9" '
           'refY="3" orient="auto"><path d="M0 0L7 3L0 6" '
           f'fill="{_GREY}"/></marker>')
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield ('<text x="16" y="24" font-size="15" font-weight="bold">A trace of '
           "one append to a log, in which a FLUSH is lost and sent again"
           "</text>")
    yield _text(50, _TOP - 22, "\u00b5s", "end", _GREY)
    for (process, track), x in columns.items():
        yield _path(f"M{x} {_TOP - 14}V{height - 8}", "#cccccc")
        yield _text(x + 10 if x == _COLUMNS[0] else x - 10, _TOP - 22,
                    f"{process.partition(':')[0]}, {track}",
                    "end" if x == _COLUMNS[0] else "start", "black")
    for start, end in arrows:
        if end["ns"] in places:
            (x1, y1), (x2, y2) = places[start["ns"]], places[end["ns"]]
            bend = (x1 + x2) // 2
            yield _path(f"M{x1} {y1}C{bend} {y1} {bend} {y2} {x2} {y2}", _BLUE,
                        'opacity="0.35" marker-end="url(#tip)"')
    for event in rows:
        x, y = places[event["ns"]]
        yield _text(50, y + 4, str((event["ns"] - rows[0]["ns"]) // 1000),
                    "end", _GREY)
        yield from _row(event, x, y,
                        any(start is event for start, _ in arrows))
    yield "</svg>"


if __name__ == "__main__":
    print("\n".join(draw(*read(Path(sys.argv[1])))))
