# SPDX-License-Identifier: GPL-2.0-or-later
"""One archive that runs wherever it is unpacked, and builds nothing."""

import re
import shutil
import subprocess
from pathlib import Path

from . import VERSION, arch, cache, packages, process
from .build import artifacts, initramfs, module, provider, tracer
from .commands import demo
from .paths import ROOT
from .step import Step
from .vm.config import NICS, Config

NAME = f"rxe-flush-{VERSION}-{arch.NAME}"

# Runs a program with the loader and the libraries that are beside it.
_WRAPPER = """#!/bin/sh
exec "${0%/*}/host/@LOADER@" --library-path '$ORIGIN' \\
    "${0%/*}/host/${0##*/}" "$@"
"""


def build(output: Path) -> Path:
    built = [artifacts.build(Config(nics=(nic,))) for nic in NICS]
    first, name = built[0], f"{NAME}.tar.xz"
    image = first.image
    guest = [initramfs.init(image), initramfs.witness(image),
             provider.build(image), module.build(image),
             *(it.initramfs for it in built), *demo.programs(image),
             image.disk, image.kernel]
    with (Step(f"packing {name} (about 2 minutes)", "archive") as step,
          cache.scratch() as scratch):
        top = scratch / NAME
        packages.add_launcher(top, top)
        shutil.copy(ROOT / "LICENSE", top)
        shutil.copy(packages.TEMPLATES / "copyright", top)
        prebuilt = top / "prebuilt"
        packages.add_qemu(step, first.emulator, prebuilt)
        _make_portable(prebuilt, [Path(process.tool(name))
                                  for name in process.TOOLS])
        for path in guest:
            folder = prebuilt / "store" / path.parent.name
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder)
        step.run("tar", "--create", "--file", name, "--owner=0", "--group=0",
                 "--mode=u=rwX,go=rX", "--use-compress-program=xz -1 -T0",
                 NAME, cwd=top.parent)
        return Path(shutil.move(top.with_name(name), output / name))


def _make_portable(prebuilt: Path, others: list[Path]) -> None:
    """Move the host's programs to a folder that has all their libraries."""
    host = prebuilt / "host"
    host.mkdir()
    # QEMU looks for its firmware beside the loader.
    for name in (arch.EMULATOR, tracer.NAME, "qemu-bundle"):
        (prebuilt / name).rename(host / name)
    programs = [host / arch.EMULATOR, host / tracer.NAME,
                *(Path(shutil.copy(path, host)) for path in others)]
    listing = subprocess.check_output(["ldd", *programs], text=True,
                                      env=process.build_environment())
    for library in set(re.findall(r"(?m)^\t(?:\S+ => )?(/.*) \(0x", listing)):
        shutil.copy(library, host)
    loader, = host.glob("ld-*")
    for program in programs:
        wrapper = prebuilt / program.name
        wrapper.write_text(_WRAPPER.replace("@LOADER@", loader.name))
        wrapper.chmod(0o755)
