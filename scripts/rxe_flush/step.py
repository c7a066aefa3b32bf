# SPDX-License-Identifier: GPL-2.0-or-later
"""One build step: its progress line, its log and its failure message."""

import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import TracebackType

from . import cache, disk, host, process
from .errors import Error
from .progress import indent, say, say_transient, tail

_CAUSE = re.compile(r"\b(error|ERROR|FAILED|undefined)\b|^E: ")
_NO_SPACE = re.compile("No space left|Disk quota exceeded")
_NEED_NAMESPACES = ("mmdebstrap", "unshare")
_LOW_SPACE = 64 << 20
_PLAIN_INTERVAL = 30


class Step:
    def __init__(self, title: str, log_name: str) -> None:
        self.title = title
        self.log = cache.area("logs") / f"{log_name}.log"
        self._started = self._reported = time.monotonic()

    def __enter__(self) -> "Step":
        self.log.write_bytes(b"")
        say(f"{self.title}...")
        return self

    def __exit__(self, kind: type[BaseException] | None,
                 error: BaseException | None,
                 traceback: TracebackType | None) -> None:
        if error is None and self._elapsed() >= 5:
            say(f"{self.title}: done in {self._elapsed()} s")

    def run(self, *argv: str | Path, cwd: Path | None = None,
            env: dict[str, str] | None = None) -> None:
        """Run a command into the log, and raise Error if it fails."""
        with disk.writing(self.log), self.log.open("ab", buffering=0) as log:
            line = f"$ {shlex.join(map(str, argv))}\n"
            log.write(line.encode(errors="replace"))
            start = log.tell()
            child = process.spawn(argv, log, cwd=cwd,
                                  env=process.build_environment(**env or {}))
        try:
            status = self._wait(child)
        finally:
            process.stop(child, grace=30)
        if status != 0:
            cause = self._cause(start)
            if argv[0] in _NEED_NAMESPACES and (why := host.no_namespaces()):
                cause.append(why)
            raise Error(f"{self.title} failed:\n{indent(cause)}\n"
                        f"The whole log is {self.log}")

    def _elapsed(self) -> int:
        return round(time.monotonic() - self._started)

    def _wait(self, child: process.Process) -> int:
        while True:
            try:
                return child.wait(1)
            except subprocess.TimeoutExpired:
                self._show_progress()

    def _show_progress(self) -> None:
        count = re.match(r"(\[\d+/\d+\] )?", "".join(tail(self.log, 1)))
        line = f"{self.title}: {count[0] if count else ''}{self._elapsed()} s"
        if sys.stderr.isatty():
            say_transient(line)
        elif time.monotonic() - self._reported >= _PLAIN_INTERVAL:
            self._reported = time.monotonic()
            say(line)

    def _cause(self, start: int) -> list[str]:
        output = self.log.read_bytes()[start:].decode(errors="replace")
        lines = [line for line in output.splitlines() if len(line) < 500]
        # These lines name the file. What made it may have removed it again.
        causes = [line for line in lines if _NO_SPACE.search(line)][:3]
        if shutil.disk_usage(self.log.parent).free < _LOW_SPACE:
            return [*causes, f"the disk that holds {self.log.parents[1]} is "
                    "full; free some space or set RXE_FLUSH_CACHE"]
        causes = causes or [line for line in lines if _CAUSE.search(line)]
        return causes[:15] or lines[-15:]
