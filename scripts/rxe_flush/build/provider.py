# SPDX-License-Identifier: GPL-2.0-or-later
"""Our provider: a build for each layout of rdma-core, and their loader."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import cache
from ..paths import ROOT, Snapshot, files_under, snapshot
from ..step import Step
from . import rdma_core, sysroot
from .image import Image

FOLDER = "/usr/lib/rxe-flush/provider"  # in a guest
NAME = "librxe_flush"  # libibverbs adds -rdmavN.so
LOADER = "loader.so"

# libibverbs warns if it finds no file, so releases to come have one too.
_ABIS = range(15, 100)
# Verbs have fixed parameters.
_FLAGS = [*sysroot.CFLAGS, "-Wno-unused-parameter", "-fPIC",
          "-fvisibility=hidden"]
# Linking with empty libraries asks for no version of any symbol, so the
# result loads with any release's libibverbs, and with older C libraries.
_LINK = ["-shared", "-nostdlib", "-s", "-Wl,--no-as-needed,-z,noseparate-code"]
_PROVIDER_NEEDS = ["libibverbs.so.1", "libc.so.6"]
_LOADER_NEEDS = ["libdl.so.2", "libc.so.6"]


def sources() -> Snapshot:
    return snapshot(path for path in files_under(
        ROOT / "providers", ROOT / "include/uapi", ROOT / "include/hw/rdma")
        if path.suffix in (".c", ".h"))


@contextlib.contextmanager
def workspace(step: Step, image: Image,
              files: Snapshot) -> Iterator[sysroot.Workspace]:
    """It has rdma-core's headers, and all.c, which is the whole provider."""
    headers = rdma_core.fetch()
    with sysroot.workspace(step, image, files) as space:
        shutil.copytree(headers, space.folder / "rdma-core")
        for layout in rdma_core.LAYOUTS:
            rdma_core.derive(headers, layout,
                             space.folder / f"layout-{layout.first}")
        # Compiled as one, the headers are read once, and calls are inlined.
        (space.folder / "all.c").write_text("".join(
            f'#include "{name}"\n' for name in files
            if Path(name).match("providers/rxe_flush/*.c")))
        yield space


def flags(layout: rdma_core.Layout, *headers: str) -> list[str]:
    """`headers` are folders in the workspace, by default the derived ones."""
    folders = headers or (f"layout-{layout.first}", "rdma-core")
    return [*_FLAGS, f"-DRDMA_CORE_RELEASE={layout.first}",
            f"-DIBVERBS_PABI_VERSION={layout.abi}",
            *(word for folder in folders for word in ("-isystem", folder))]


def build(image: Image) -> Path:
    """Return a tar file, for `unpack`."""
    files, name = sources(), "provider.tar"

    def make(out: Path) -> None:
        with (Step("building the provider", "provider") as step,
              workspace(step, image, files) as space):
            _compile(space)
            _make_links(space.folder / "out")
            step.run("tar", "-cf", out / name, "-C", space.folder / "out", ".")

    key = cache.digest(image.identity, files, _FLAGS,
                       files=[Path(__file__), Path(rdma_core.__file__)])
    return cache.artifact("provider", key, make) / name


def unpack(step: Step, built: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    step.run("tar", "-xf", built, "-C", folder, "--no-same-owner")


def _file_of(layout: rdma_core.Layout) -> str:
    return f"layout-{layout.first}.so"


def _compile(space: sysroot.Workspace) -> None:
    (space.folder / "out").mkdir()
    for name in {*_PROVIDER_NEEDS, *_LOADER_NEEDS}:
        space.run("gcc", *_LINK, f"-Wl,-soname,{name}", "-o", name, "-xc",
                  "/dev/null")
    commands = [[*flags(layout), "all.c", *_PROVIDER_NEEDS, "-o",
                 f"out/{_file_of(layout)}"] for layout in rdma_core.LAYOUTS]
    commands.append([*_FLAGS, "providers/loader/loader.c", *_LOADER_NEEDS,
                     "-o", f"out/{LOADER}"])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda argv: space.run("gcc", *_LINK, *argv), commands))


def _make_links(folder: Path) -> None:
    for abi in _ABIS:
        (folder / f"{NAME}-rdmav{abi}.so").symlink_to(LOADER)
    for library, layout in rdma_core.libraries().items():
        (folder / f"for-{library}").symlink_to(_file_of(layout))
