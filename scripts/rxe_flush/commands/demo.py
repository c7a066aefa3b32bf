# SPDX-License-Identifier: GPL-2.0-or-later
"""Replicate a log between two guests, and show what a power failure loses."""

import argparse
import tempfile
from pathlib import Path

from .. import arguments, cache
from ..build import sysroot
from ..build.image import Image
from ..crash import power
from ..errors import Error
from ..paths import ARCHIVED, PACKAGED, ROOT
from ..vm.cluster import Cluster
from ..vm.config import RXE_FLUSH, Config
from ..vm.node import Node

_EXAMPLE = ROOT / "examples" / "log"
_RECORDS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_kernel(parser)
    arguments.add_qemu_source(parser)


def main(args: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory(dir=cache.new_run_folder()) as pmem:
        cluster = Cluster(Config(nics=(RXE_FLUSH, RXE_FLUSH), pmem=Path(pmem),
                                 accel="tcg", qemu_src=args.qemu_src,
                                 kernel=args.kernel))
        programs(cluster.artifacts.image)
        _tell("Booting two guests. node1 will append to a log in node0's "
              "/dev/dax0.0.")
        with cluster:
            _tell("\nWith FLUSH (WRITE, FLUSH, ATOMIC WRITE of the tail, "
                  "FLUSH):")
            kept_with = _append_and_crash(cluster)
            _tell("\nThe same program with its FLUSH left out:")
            kept_without = _append_and_crash(cluster, "--no-flush")
            cluster.check()
    if not kept_with or kept_without:
        raise Error("the log should have survived with FLUSH, and only then")
    top = (f"{ROOT}/" if ARCHIVED
           else "/usr/share/doc/rxe-flush/" if PACKAGED else "")
    _tell(f"\nThe program is in {top}examples/log. To test your own, see "
          f"{top}docs/crash-testing.md.")
    return 0


def _tell(text: str) -> None:
    print(text, flush=True)


def programs(image: Image) -> list[Path]:
    return [_compile(image, name)
            for name in ("log-target", "log-writer", "log-check")]


def _compile(image: Image, name: str) -> Path:
    return sysroot.program(image, name,
                           [_EXAMPLE / f"{name}.c", _EXAMPLE / "log.h"],
                           ["-libverbs", "-lrdmacm"])


def _install(node: Node, name: str) -> str:
    node.put(_compile(node.machine.artifacts.image, name),
             f"/usr/local/bin/{name}")
    return name


def _append_and_crash(cluster: Cluster, *options: str) -> bool:
    """Return whether every acknowledged record was there afterwards."""
    target, writer = cluster
    server = target.start([_install(target, "log-target")])
    told = writer.run([_install(writer, "log-writer"), target.name,
                       str(_RECORDS), *options])
    server.wait()
    numbers = told.stdout.split()[1::2]
    _tell(f"  node1 appended records {numbers[0]} to {numbers[-1]}, and each "
          "was acknowledged.")
    lost = power.fail(target).size
    cluster.check()
    target.kill()
    _tell(f"  node0 lost power with {lost} bytes unflushed, and its QEMU was "
          "killed.")
    cluster.boot(target)
    check = target.run([_install(target, "log-check")], check=False,
                       input=told.stdout_bytes)
    if not check.stdout:
        check.check()
    _tell(f"  node0 booted again and read the log: {check.stdout.strip()}.")
    return check.status == 0
