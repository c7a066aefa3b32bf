# SPDX-License-Identifier: GPL-2.0-or-later
"""How long the launcher takes to start a command, and a share to build on."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial

from rxe_flush import api
from rxe_flush.paths import ROOT
from rxe_flush.vm.config import SOFT_ROCE

from .results import Row, compare

_Action = Callable[[], object]


def _launcher(*arguments: str) -> None:
    subprocess.run([ROOT / "rxe-flush", *arguments], stdin=subprocess.DEVNULL,
                   stderr=subprocess.DEVNULL, check=True)


def _row(name: str, repeats: int, ours: _Action, label: str,
         other: _Action) -> Row:
    def seconds(action: _Action) -> float:
        start = time.monotonic()
        action()
        return time.monotonic() - start

    # The first of each fills the caches.
    ours()
    other()
    return compare(name, "s", repeats, partial(seconds, ours), label,
                   partial(seconds, other), lower_is_better=True)


def _run(nodes: int, name: str, accel: str, repeats: int) -> Row:
    run = partial(_launcher, "run", f"--accel={accel}", f"--nodes={nodes}")
    return _row(name, repeats, partial(run, "true"), f"--nic {SOFT_ROCE}",
                partial(run, f"--nic={SOFT_ROCE}", "true"))


def _rails(name: str, accel: str, repeats: int) -> Row:
    run = partial(_launcher, "run", f"--accel={accel}", "--nodes=8")
    return _row(name, repeats, partial(run, "--rails=4", "true"), "one rail",
                partial(run, "true"))


def _command(name: str, accel: str, repeats: int) -> Row:
    named = f"--name=bench-{os.getpid()}"
    _launcher("up", named, f"--accel={accel}")
    try:
        with api.cluster(options=[f"--accel={accel}"]) as (node,):
            return _row(name, repeats, partial(node.run, ["true"]),
                        "exec -- true",
                        partial(_launcher, "exec", named, "true"))
    finally:
        _launcher("down", named)


def _build(name: str, accel: str, repeats: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "examples/log", folder, dirs_exist_ok=True)
        with api.cluster(share=folder,
                         options=[f"--accel={accel}"]) as (node,):
            node.run("cp -r . /tmp/copy")
            make = partial(node.run, "make --always-make")
            return _row(name, repeats, make, "in the guest's RAM",
                        partial(make, cwd="/tmp/copy"))


# Each takes its name, the accelerator and the number of repeats.
MEASURES: dict[str, Callable[[str, str, int], Row]] = {
    "Start-up: run -- true": partial(_run, 1),
    "Start-up: the same on 8 nodes": partial(_run, 8),
    "Start-up: 8 nodes with 4 rails": _rails,
    "Start-up: a command from the API": _command,
    "Share: building examples/log": _build}
