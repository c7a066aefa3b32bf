# SPDX-License-Identifier: GPL-2.0-or-later
"""One bar for each measure: how many times better than Soft-RoCE."""

from collections.abc import Sequence
from html import escape

from .results import Row, figure

_WIDTH, _LABELS, _BARS = 760, 215, 330
_TOP, _PITCH = 44, 26


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def _bar(row: Row, y: int, scale: float) -> list[str]:
    ratio = row.ratio or 0
    return [
        _text(_LABELS - 10, y + 14, row.name, 'text-anchor="end"'),
        f'<rect x="{_LABELS}" y="{y}" width="{ratio * scale:.1f}" height="18" '
        'fill="#2f6fb0"/>',
        _text(_LABELS + ratio * scale + 8, y + 14,
              f"{figure(ratio)}\u00d7  ({figure(row.ours.median)} against "
              f"{figure(row.other.median)} {row.unit})")]


def svg(rows: Sequence[Row]) -> str:
    scale = _BARS / max(row.ratio or 1 for row in rows)
    height = _TOP + _PITCH * len(rows) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" '
        f'height="{height}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(_LABELS, 24, "Times better than Soft-RoCE, in the same guests",
              'font-size="15" font-weight="bold"')]
    for number, row in enumerate(rows):
        parts += _bar(row, _TOP + _PITCH * number, scale)
    return "\n".join([*parts, "</svg>\n"])
