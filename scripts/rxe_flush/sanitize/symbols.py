# SPDX-License-Identifier: GPL-2.0-or-later
"""From the addresses of a guest's call stack to functions and lines."""

import contextlib
import itertools
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import Error
from ..vm import folders
from ..vm.node import Node

_ADDR2LINE = ["addr2line", "--addresses", "--functions", "--inlines",
              "--demangle", "--exe"]
_SECONDS = 60
_INLINE = ("ibv_post_send", "ibv_post_recv", "ibv_post_srq_recv",
           "ibv_wr_complete")
_VERBS = re.compile(r".*/libibverbs\.so[.\d]*")
# A template's name begins with the type that it returns.
_CXX_NAME = re.compile(r"(?:^|[ *&])(?:std|__gnu_cxx)::[^ ]*$")
_CXX_FILE = re.compile(r"/include/(?:[^/]+/)?c\+\+/|/lib(?:std)?c\+\+\.so")


@dataclass(frozen=True)
class Frame:
    object: str
    offset: int
    function: str | None = None
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = (f"{self.file}:{self.line}" if self.line
                 else f"{self.object}+{self.offset:#x}")
        return f"{self.function} {place}" if self.function else place

    @property
    def is_cxx_library(self) -> bool:
        name = self.function or ""
        while (bare := re.sub(r"<[^<>]*>|\([^()]*\)( const)?", "",
                              name)) != name:
            name = bare
        return bool(_CXX_FILE.search(self.file or "")
                    or _CXX_FILE.search(self.object) or _CXX_NAME.search(name))


def lines(stack: list[Frame]) -> list[str]:
    """Fold each run of the C++ library's frames into one line."""
    shown = []
    for folded, group in itertools.groupby(
            enumerate(stack), lambda entry: entry[1].is_cxx_library):
        run = list(group)
        if folded:
            shown.append(f"  #{run[0][0]} ({len(run)} in the C++ library)")
        else:
            shown += [f"  #{depth} {frame}" for depth, frame in run]
    return shown


def frames(node: Node, stack: str) -> list[Frame]:
    return stacks(node, [stack])[0]


def stacks(node: Node, texts: Sequence[str]) -> list[list[Frame]]:
    """An inlined call gets a frame of its own."""
    listed = [[Frame(name, int(offset, 16)) for name, offset
               in re.findall(r"(?m)^(.+)\+0x([0-9a-f]{1,16})$", text)]
              for text in texts]
    offsets: dict[str, list[str]] = {}
    for call in dict.fromkeys(itertools.chain(*listed)):
        offsets.setdefault(call.object, []).append(hex(call.offset))
    known: dict[Frame, list[Frame]] = {}
    for name, some in offsets.items():
        known |= parse(name, inspect(node, _ADDR2LINE, name, some))
    return [trim([it for call in calls for it in known.get(call) or [call]])
            for calls in listed]


def trim(stack: list[Frame]) -> list[Frame]:
    """Leave out libibverbs' own functions, and what has called main."""
    names = [frame.function for frame in stack]
    end = names.index("main") + 1 if "main" in names else len(stack)
    return [frame for frame in stack[:end] if frame.function not in _INLINE
            and not _VERBS.fullmatch(frame.object)]


def parse(name: str, output: str) -> dict[Frame, list[Frame]]:
    found: dict[Frame, list[Frame]] = {}
    _, *parts = re.split(r"(?m)^0x([0-9a-f]{1,16})\n", output)
    for address, text in zip(parts[::2], parts[1::2]):
        offset = int(address, 16)
        found[Frame(name, offset)] = [
            Frame(name, offset, None if function == "??" else function,
                  *((file, int(line)) if line.strip("0?") else ()))
            for function, file, line
            in re.findall(r"(.+)\n(.*):(\d{1,9}|\?).*\n", text)]
    return found


def _on_host(node: Node, name: str) -> Path | None:
    config, path = node.machine.config, Path(os.path.normpath(name))
    trees = [*((mount.source, mount.target)
               for mount in reversed(config.shares)),
             (config.root or node.machine.artifacts.image.root, Path("/"))]
    for source, target in trees:
        if path.is_relative_to(target):
            file = source / path.relative_to(target)
            return file if os.path.isfile(file) else None
    return None


def inspect(node: Node, tool: Sequence[str], name: str,
            offsets: Sequence[str] = ()) -> str:
    """Return what a program of binutils says of one of the guest's files.

    The host is faster, but only the guest has what it has built itself.
    """
    with contextlib.suppress(OSError, ValueError, subprocess.TimeoutExpired):
        if file := _on_host(node, name):
            return subprocess.run(
                [*tool, str(file), *offsets], capture_output=True,
                text=True, errors="replace", timeout=_SECONDS).stdout
    with contextlib.suppress(Error):
        if node.alive and node.qmp("query-status")["running"]:
            root = folders.root_of_commands(node.machine.config)
            return node.run([*tool, root + name, *offsets], system=True,
                            check=False, timeout=_SECONDS).stdout
    return ""
