# SPDX-License-Identifier: GPL-2.0-or-later
"""Child processes that cannot outlive the launcher."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from .paths import ARCHIVED, PREBUILT

Argv = Sequence[str | Path]
Process = subprocess.Popen[bytes]

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
TOOLS = ("setpriv", "cp", "dd")  # all that running guests takes from the host
_INHERITED = ("HOME", "TMPDIR", "http_proxy", "https_proxy", "no_proxy")


def tool(name: str) -> str:
    """Find one of TOOLS."""
    if ARCHIVED:
        return str(PREBUILT / name)
    return shutil.which(name, path=SYSTEM_PATH) or name


def build_environment(**extra: str) -> dict[str, str]:
    """Return an environment in which a build depends only on its inputs."""
    kept = {name: os.environ[name] for name in _INHERITED
            if name in os.environ}
    return {**kept, "PATH": SYSTEM_PATH, "LC_ALL": "C.UTF-8", **extra}


def spawn(argv: Argv, output: IO[bytes], *, cwd: Path | None = None,
          env: Mapping[str, str] | None = None, pass_fds: Sequence[int] = (),
          orphan_signal: str = "TERM", own_session: bool = True) -> Process:
    """Start a process in a group of its own, out of Ctrl-C's reach.

    The kernel sends it `orphan_signal` when the calling *thread* ends, even
    if the launcher is killed outright.
    """
    return subprocess.Popen(
        [tool("setpriv"), "--pdeathsig", orphan_signal, "--", *argv],
        stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT,
        cwd=cwd, env=env, pass_fds=pass_fds, start_new_session=own_session,
        process_group=None if own_session else 0)


def stop(process: Process, grace: float = 10) -> None:
    """End a process and its group, giving it time to clean up first."""
    if process.poll() is not None:
        return
    try:
        os.killpg(process.pid, signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(grace)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
