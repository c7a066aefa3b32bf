# SPDX-License-Identifier: GPL-2.0-or-later
"""The CPU time of the same programs in our QEMU, in Debian's and natively."""

import contextlib
import dataclasses
import resource
import shlex
import shutil
import tempfile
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
from rxe_flush.vm.config import RXE_FLUSH, SOFT_ROCE, Config
from rxe_flush.vm.node import Node

from . import host, results
from .results import Row

_PYTEST = [f"python3-{name}" for name in
           ("pytest", "iniconfig", "packaging", "pluggy", "pygments")]
_FOLDER = "/tmp/computing"
_TIMEOUT = 600
_UNIT = "s of CPU time"
_DEBIAN = "Debian's QEMU"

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


def _unpack_emulator(step: Step, archive: debian.Archive, out: Path) -> None:
    archive.get("install", "--download-only", "--no-install-recommends",
                "--yes", "qemu-system-x86")
    for deb in out.glob("apt/cache/archives/*.deb"):
        step.run("dpkg-deb", "--extract", deb, out / "root")


def _debians_emulator(folder: Path) -> Path:
    """Return a script that runs it with its own libraries, on any host."""
    root = upstream.fetched("debian-qemu", "Debian's QEMU", debian.SUITE,
                            _unpack_emulator) / "root/usr"
    libraries = root / f"lib/{arch.NAME}-linux-gnu"
    loader, = libraries.glob("ld-linux*")
    script = folder / arch.EMULATOR
    script.write_text('#!/bin/sh\nexec {} "$@"\n'.format(shlex.join(map(str, [
        loader, "--library-path", libraries, root / "bin" / arch.EMULATOR,
        "-L", upstream.fetch().firmware]))))
    script.chmod(0o755)
    return script


def _guests(stack: contextlib.ExitStack, base: Config) -> list[Cluster]:
    """Ours and Debian's, and then both again with an NVDIMM."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    emulator = _debians_emulator(folder)
    clusters = []
    for size in None, base.pmem_size:
        for nic in RXE_FLUSH, SOFT_ROCE:
            # A saved boot is ours, so Debian's QEMU has to boot.
            cluster = Cluster(dataclasses.replace(
                base, nics=(nic,), warm=nic == RXE_FLUSH, pmem_size=size,
                pmem=folder / nic if size else None))
            if nic == SOFT_ROCE:
                cluster.artifacts = dataclasses.replace(cluster.artifacts,
                                                        emulator=emulator)
            clusters.append(stack.enter_context(cluster))
    return clusters


def rows(names: Sequence[str], base: Config, repeats: int) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        clusters = _guests(stack, base)
        space = stack.enter_context(_workspace(clusters[0].artifacts.image))
        for cluster in clusters:
            _install(cluster[0], space.folder / "all.tar")
        for name in names:
            say(f"measuring {name}")
            measures = [*(partial(_in_guest, cluster[0], MEASURES[name])
                          for cluster in clusters),
                        partial(_on_host, space, MEASURES[name])]
            # The first of each fills the caches.
            for measure in measures:
                measure()
            ours, theirs, ours_pmem, theirs_pmem, native = results.sample(
                repeats, *zip(["", _DEBIAN, "", _DEBIAN, "on the host"],
                              measures))
            yield Row(name, _UNIT, ours, native, True)
            yield Row(name, _UNIT, ours, theirs, True)
            yield Row(f"{name}, with an NVDIMM", _UNIT, ours_pmem, theirs_pmem,
                      True)
