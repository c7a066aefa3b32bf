# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU's option syntax."""

from pathlib import Path


def option(head: str, /, **settings: object) -> str:
    """Write `head,name=value,...`, with commas in the values kept as text."""
    return ",".join([head, *(f"{name}={str(value).replace(',', ',,')}"
                             for name, value in settings.items())])


def ram_file(name: str, path: Path, size: int, private: bool) -> list[str]:
    """Keep RAM in a file or, if `private`, only start from what that holds."""
    access = "share=off,readonly=on,rom=off" if private else "share=on"
    return ["-machine", f"memory-backend={name}", "-object",
            option(f"memory-backend-file,id={name},{access}", size=size,
                   **{"mem-path": path})]
