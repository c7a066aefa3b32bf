# SPDX-License-Identifier: GPL-2.0-or-later
"""Running test programs and linters on the host."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from rxe_flush import process
from rxe_flush.errors import Error
from rxe_flush.paths import ROOT

from .report import Report, Skipped

TIMEOUT = 300


def capture(argv: process.Argv, env: Mapping[str, str] | None = None) -> str:
    """Return a program's output, or raise Error with it if that fails."""
    with tempfile.TemporaryFile() as log:
        child = process.spawn(argv, log, cwd=ROOT, env={
            **os.environ, "PATH": process.SYSTEM_PATH, **(env or {})})
        try:
            status = child.wait(TIMEOUT)
            problem = f"exited with status {status}" if status else None
        except subprocess.TimeoutExpired:
            problem = f"was still running after {TIMEOUT} s"
        finally:
            process.stop(child)
            # A test that crashed may have left its QEMU behind.
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        log.seek(0)
        output = log.read().decode(errors="replace")
    if problem:
        raise Error(f"{output}{Path(argv[0]).name} {problem}")
    return output


def run_glib_tests(report: Report, prefix: str, argv: Sequence[str],
                   env: Mapping[str, str]) -> None:
    """Give each case a process, so that a crash or a leak fails only it."""
    listing = capture([*argv, "-l"], env)
    paths = re.findall(r"^(?:# )?(/\S+)$", listing, re.M)
    if not paths:
        raise Error(f"{argv[0]} has no test cases")
    for path in paths:
        report.case(f"{prefix}{path}", partial(_run_case, argv, env, path))


def _run_case(argv: Sequence[str], env: Mapping[str, str], path: str) -> None:
    output = capture([*argv, "--tap", "-p", path], env)
    verdict = re.search(rf"^ok \d+ {re.escape(path)}(?: # (.*))?$", output,
                        re.M)
    if not verdict:
        raise Error(f"{output}the case did not report success")
    if verdict[1]:
        raise Skipped(verdict[1].removeprefix("SKIP "))
