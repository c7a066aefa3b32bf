# SPDX-License-Identifier: GPL-2.0-or-later
"""What the nodes' NICs have done: their records, and the trace of them all.

Each record is a ring in memory of ours, so it outlasts its node's QEMU. The
QEMUs write, and tools/trace reads: no event passes through Python.
"""

import contextlib
import itertools
import os
import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from .. import disk, memfd
from ..build import provider as provider_build
from ..build import tracer
from ..errors import Error
from ..paths import reopening
from ..progress import indent, say
from ..sanitize import symbols
from . import network
from .config import MIB, RXE_FLUSH, STOCK, Config, Place, format_size
from .node import Node

_TAIL_EVENTS = 30

# Of hw/rdma/timeline/format.h
_HEADER = struct.Struct("=QQ")  # the end, and the start
_RING_OFFSET = 8 * MIB
_RECORD_SIZE = 64

_SHOWN_CALLS = 3
_NOT_THE_USERS = ("/usr/include/", "/usr/lib/gcc/", "/infiniband/")


def source(stack: Sequence[symbols.Frame]) -> str:
    """Say in a few words where a call was made."""
    # A compiler that splits a function makes it seem to call itself.
    functions = itertools.groupby(
        stack, lambda it: it.function and it.function.partition(".")[0] or it)
    lines = [f"{os.path.basename(it.file)}:{it.line}"
             for it in (next(frames) for _, frames in functions)
             if it.file and not it.is_cxx_library
             and not any(part in it.file for part in _NOT_THE_USERS)]
    calls = [f"{os.path.basename(it.object)}+{it.offset:#x}" for it in stack
             if not os.path.basename(it.object).startswith("libc.so")]
    return " from ".join((lines or calls)[:_SHOWN_CALLS])


class Timeline:
    def __init__(self, config: Config, nodes: Sequence[Node]) -> None:
        """`nodes` may be filled in later."""
        self._config = config
        self._nodes = nodes
        self._program = tracer.program()
        self._sources: list[dict[int, str]] = [{} for _ in config.nics]
        with contextlib.ExitStack() as self._files:
            self._records = [self._new_file(_RING_OFFSET + config.trace_size)
                             for _ in config.nics]
            # Now, as a guest could later put a link in its place.
            self._output = config.trace and self._files.enter_context(
                config.trace.open("wb"))
            self._files = self._files.pop_all()

    def record(self, node: int) -> Path:
        """Name the file that this node's QEMU is to write."""
        return reopening(self._records[node])

    def restart(self) -> None:
        """Forget all that has happened so far."""
        for file in self._records:
            end, _ = self._header(file)
            os.pwrite(file.fileno(), struct.pack("=Q", end), 8)

    def tail(self) -> str:
        """Return the last events of the QPs that have failed or were busy."""
        lines = self.text("--failure", f"--last={_TAIL_EVENTS}").splitlines()
        if not lines:
            return ""
        return ("the last events of the QPs concerned, in microseconds:\n"
                + indent(lines))

    def text(self, *filters: str) -> str:
        return self._run(subprocess.PIPE, *filters).decode(errors="replace")

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the trace so far to another file."""
        with open(path, "wb") as file:
            self._write(file)

    def close(self) -> None:
        """Write the trace, while guests that have its programs are up."""
        with self._files:
            if self._output:
                self._write(self._output)
                self._say_what_is_missing()

    def _new_file(self, size: int) -> IO[bytes]:
        return self._files.enter_context(
            open(memfd.create("rxe-flush-trace", size), "r+b", buffering=0))

    def _header(self, record: IO[bytes]) -> tuple[int, int]:
        end, start = _HEADER.unpack(os.pread(record.fileno(), _HEADER.size, 0))
        return end, start

    def _write(self, file: IO[bytes]) -> None:
        with disk.writing(reopening(file)):
            self._run(file, "--json")

    def _run(self, output: IO[bytes] | int, *options: str) -> bytes:
        config = self._config
        nics = [f"--nic={network.mac(node, rail).replace(':', '')}="
                f"{Place(node, rail if config.rails > 1 else None)}"
                for node in range(config.nodes)
                for rail in range(config.rails)]
        with contextlib.ExitStack() as files:
            nodes: list[str | Path] = []
            for node in self._nodes:
                sources = files.enter_context(
                    open(memfd.create("rxe-flush-sources", 0), "wb"))
                sources.write(self._list_sources(node))
                sources.flush()
                nodes += node.name, self.record(node.index), reopening(sources)
            done = subprocess.run([self._program, *options, *nics, *nodes],
                                  stdout=output, stderr=subprocess.PIPE)
        if done.returncode:
            raise Error("the trace is incomplete: "
                        + (done.stderr.decode(errors="replace").strip()
                           or f"its program had status {done.returncode}"))
        return done.stdout

    def _list_sources(self, node: Node) -> bytes:
        known = self._sources[node.index]
        new = {number: stack for number, stack in self._stacks(node).items()
               if number not in known}
        # Nodes mostly have the same files, and a stopped one cannot tell.
        reader = next((it for it in (node, *self._nodes)
                       if new and _is_running(it)), node)
        known |= zip(new, map(source, symbols.stacks(reader, [*new.values()])))
        return "".join(f"{number} {text}\n" for number, text in known.items()
                       if text).encode(errors="replace")

    def _stacks(self, node: Node) -> dict[int, str]:
        """Return the stacks of a node's posts, by their strings' numbers."""
        strings = os.pread(self._records[node.index].fileno(),
                           _RING_OFFSET - _HEADER.size, _HEADER.size)
        stacks, number = {}, 0
        for string in strings.partition(b"\0\0")[0].split(b"\0"):
            if string.endswith(b"\n"):
                stacks[number] = "".join(
                    call for call in os.fsdecode(string).splitlines(True)
                    if not call.startswith(provider_build.FOLDER))
            number += len(string) + 1
        return stacks

    def _say_what_is_missing(self) -> None:
        config = self._config
        full = [f"node{index}" for index, (end, start)
                in enumerate(map(self._header, self._records))
                if (end - start) * _RECORD_SIZE >= config.trace_size]
        if full:
            say(f"the trace has only the last {format_size(config.trace_size)}"
                f" of the events of {', '.join(full)}; see --trace-size")
        if others := [nic.name for node in self._nodes for nic in node.nics
                      if nic.kind != RXE_FLUSH]:
            say(f"the trace lacks what Soft-RoCE did in {', '.join(others)}, "
                "but for the packets that it exchanged with other NICs")
        if config.provider == STOCK and RXE_FLUSH in config.nics:
            say("with the stock provider, the trace has no threads, source "
                "lines or polls, and shows each post when the NIC took it")


def _is_running(node: Node) -> bool:
    with contextlib.suppress(Error):
        return node.alive and bool(node.qmp("query-status")["running"])
    return False
