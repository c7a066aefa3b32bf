# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU's option syntax."""

from pathlib import Path


def option(head: str, /, **settings: object) -> str:
    """Write `head,name=value,...`, with commas in the values kept as text."""
    return ",".join([head, *(f"{name}={str(value).replace(',', ',,')}"
                             for name, value in settings.items())])


def ram_backend(name: str, path: Path | None, size: int, private: bool) -> str:
    """Keep RAM in a file or, if `private`, only start from what that holds."""
    if not path:
        return option("memory-backend-ram", id=name, size=size)
    access = "share=off,readonly=on,rom=off" if private else "share=on"
    return option(f"memory-backend-file,id={name},{access}", size=size,
                  **{"mem-path": path})


def ram_file(name: str, path: Path, size: int, private: bool) -> list[str]:
    """The same for all of a machine's RAM."""
    return ["-machine", f"memory-backend={name}", "-object",
            ram_backend(name, path, size, private)]
