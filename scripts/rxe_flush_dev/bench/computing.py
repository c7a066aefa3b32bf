# SPDX-License-Identifier: GPL-2.0-or-later
"""The host's CPU time for the same programs, in a guest and on the host."""

import contextlib
import dataclasses
import resource
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from rxe_flush import arch
from rxe_flush.build import debian, sysroot, upstream
from rxe_flush.build.image import Image
from rxe_flush.paths import GUEST_FILES, files_under, snapshot
from rxe_flush.progress import say
from rxe_flush.step import Step
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import RXE_FLUSH, Config
from rxe_flush.vm.node import Node

from . import host, results
from .results import Row

_PYTEST = [f"python3-{name}" for name in
           ("pytest", "iniconfig", "packaging", "pluggy", "pygments")]
_FOLDER = "/tmp/computing"
_TIMEOUT = 600

MEASURES = {
    "CPU: gzip": "head -c 4M $(gcc -print-prog-name=cc1) | gzip > /dev/null",
    "CPU: 200 process starts": "for i in $(seq 200); do /bin/true; done",
    "CPU: import pytest":
        "PYTHONPATH=usr/lib/python3/dist-packages python3 -c 'import pytest'",
    "CPU: a Python loop":
        "python3 -c 'sum(i * i % 7 for i in range(2000000))'",
    "CPU: gcc": "gcc -O2 -D_GNU_SOURCE -S -o /dev/null guest/bench/commit.c",
    "CPU: vector arithmetic": "./vectors"}


@contextlib.contextmanager
def _workspace(image: Image) -> Iterator[sysroot.Workspace]:
    pytest = upstream.fetched(
        "pytest", "pytest", debian.SUITE,
        lambda _, archive, out: archive.unpack(_PYTEST, out), _PYTEST)
    sources = snapshot(files_under(GUEST_FILES / "bench"))
    with (Step("computing", "computing") as step,
          sysroot.workspace(step, image, sources) as space):
        shutil.copytree(pytest / "usr/lib", space.folder / "usr/lib")
        space.run("gcc", "-O3", arch.EMULATED_CFLAGS, "-o", "vectors",
                  "guest/bench/vectors.c")
        space.run("python3", "-m", "compileall", "-q", "usr")
        space.run("tar", "-cf", "all.tar", "guest", "usr", "vectors")
        yield space


def _install(node: Node, archive: Path) -> None:
    node.put(archive, f"{_FOLDER}.tar")
    node.run(f"mkdir {_FOLDER} && tar -C {_FOLDER} -xf {_FOLDER}.tar")


def _in_guest(node: Node, command: str) -> float:
    before = host.cpu_seconds(node.qemu.pid)
    node.run(command, cwd=_FOLDER, timeout=_TIMEOUT)
    return host.cpu_seconds(node.qemu.pid) - before


def _on_host(space: sysroot.Workspace, command: str) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    space.run("sh", "-c", command)
    return used() - before


def rows(names: Sequence[str], base: Config, repeats: int) -> Iterator[Row]:
    alone = dataclasses.replace(base, nics=(RXE_FLUSH,), pmem_size=None)
    with (Cluster(alone) as cluster,
          _workspace(cluster.artifacts.image) as space):
        _install(cluster[0], space.folder / "all.tar")
        for name in names:
            say(f"measuring {name}")
            guest = partial(_in_guest, cluster[0], MEASURES[name])
            native = partial(_on_host, space, MEASURES[name])
            # The first of each fills the caches.
            guest()
            native()
            row = results.compare(name, "s of CPU time", repeats, guest,
                                  "on the host", native)
            yield dataclasses.replace(row, lower_is_better=True)
