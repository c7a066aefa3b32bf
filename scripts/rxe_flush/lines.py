# SPDX-License-Identifier: GPL-2.0-or-later
"""The small files that users type: a setting a line, and # for comments."""

from pathlib import Path

from .errors import UsageError

_MAX_BYTES = 1 << 20


def read(option: str, path: Path) -> list[tuple[str, str]]:
    """Return the lines that say something, each after its place for errors."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise UsageError(f"{option}: {path} is longer than 1 MiB")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"{option}: {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{option}: {path} is not text in UTF-8") from None
    return [(f"{option}: {path}, line {number}", setting)
            for number, line in enumerate(text.splitlines(), 1)
            if (setting := line.partition("#")[0].strip())]
