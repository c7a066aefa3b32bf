# SPDX-License-Identifier: GPL-2.0-or-later
"""The Debian packages: one for hosts, and two for guests."""

import email.utils
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from . import VERSION, arch, cache, host
from .build import image, module, provider, qemu, rdma_core, tracer, upstream
from .paths import ROOT, files_under, snapshot, write_snapshot
from .step import Step

TEMPLATES = ROOT / "scripts" / "debian"

_HOME = Path("usr/lib/rxe-flush")
_LAUNCHER = ["scripts/rxe_flush", "scripts/guest", "guest", "providers",
             "examples/log"]
# The provider's package takes the place of these files, and then loads them.
# Nothing else has libibverbs try one provider before another.
_STOCK_PROVIDERS = [
    f"/usr/lib/{arch.NAME}-linux-gnu/libibverbs/librxe-rdmav{abi}.so"
    for abi in sorted({layout.abi for layout in rdma_core.LAYOUTS})]


def launcher(output: Path) -> Path:
    host.require(host.BUILD_PACKAGES)
    emulator = qemu.emulator()

    def fill(step: Step, root: Path) -> None:
        prebuilt = root / _HOME / "prebuilt"
        add_launcher(root / _HOME, root / "usr/share/doc/rxe-flush")
        (root / "usr/bin").mkdir()
        (root / "usr/bin/rxe-flush").symlink_to("../lib/rxe-flush/rxe-flush")
        add_qemu(step, emulator, prebuilt)
        step.run("dpkg-shlibdeps", prebuilt / emulator.name,
                 cwd=root.parent.parent)

    return _build("rxe-flush", arch.DEBIAN_NAME, fill, output)


def driver(output: Path) -> Path:
    host.require(["dpkg-dev"])

    def fill(step: Step, root: Path) -> None:
        source = root / f"usr/src/rxe-flush-{VERSION}"
        write_snapshot(module.sources(), source)
        _expand(TEMPLATES / "dkms.conf", source / "dkms.conf")

    return _build("rxe-flush-dkms", "all", fill, output)


def guest_provider(output: Path) -> Path:
    host.require(host.BUILD_PACKAGES)
    built, home = provider.build(image.base()), "usr/lib/rxe-flush-provider"

    def fill(step: Step, root: Path) -> None:
        provider.unpack(step, built, root / home)
        for name in _STOCK_PROVIDERS:
            link = root / name.lstrip("/")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(root / home / provider.LOADER,
                                            link.parent))

    return _build("rxe-flush-provider", arch.DEBIAN_NAME, fill, output)


def _sources(*folders: str) -> list[Path]:
    """List these folders' files, but not programs that were built there."""
    return [path for path in files_under(*(ROOT / name for name in folders))
            if not path.read_bytes().startswith(b"\x7fELF")]


def _copy(files: list[Path], folder: Path) -> None:
    write_snapshot(snapshot(files), folder)
    for path in files:
        shutil.copymode(path, folder / path.relative_to(ROOT))


def add_launcher(home: Path, documents: Path) -> None:
    _copy([ROOT / "rxe-flush", *_sources(*_LAUNCHER)], home)
    write_snapshot(module.sources(), home)
    _copy([*ROOT.glob("*.md"), *_sources("docs", "examples"),
           *ROOT.glob("examples/*/.github/workflows/*.yml")], documents)


def add_qemu(step: Step, emulator: Path, folder: Path) -> None:
    prebuilt = upstream.Upstream(folder)
    shutil.copytree(emulator.parent, prebuilt.folder)
    qmp = "python/qemu/qmp"
    shutil.copytree(upstream.fetch().qemu_source / qmp,
                    prebuilt.qemu_source / qmp,
                    ignore=shutil.ignore_patterns("__pycache__"))
    step.run("strip", folder / emulator.name,
             shutil.copy(tracer.program(), folder))


def _expand(template: Path, path: Path) -> None:
    path.write_text(template.read_text().replace("@VERSION@", VERSION)
                    .replace("@STOCK@", " ".join(_STOCK_PROVIDERS)))


def _describe_source(debian: Path) -> None:
    control = (TEMPLATES / "control").read_text()
    maintainer, = re.findall(r"(?m)^Maintainer: (.*)", control)
    (debian / "control").write_text(control)
    (debian / "changelog").write_text(
        f"rxe-flush ({VERSION}) unstable; urgency=medium\n\n"
        f"  * Version {VERSION}.\n\n"
        f" -- {maintainer}  {email.utils.formatdate()}\n")


def _build(name: str, architecture: str, fill: Callable[[Step, Path], None],
           output: Path) -> Path:
    """Pack what `fill` puts in a folder, as one package of debian/control."""
    deb = f"{name}_{VERSION}_{architecture}.deb"
    with Step(f"packing {deb}", name) as step, cache.scratch() as top:
        root = top / "debian" / name
        documents = root / "usr/share/doc" / name
        documents.mkdir(parents=True)
        (root / "DEBIAN").mkdir()
        _describe_source(root.parent)
        fill(step, root)
        shutil.copy(TEMPLATES / "copyright", documents)
        for template in TEMPLATES.glob(f"{name}.p*"):
            script = root / "DEBIAN" / template.suffix[1:]
            _expand(template, script)
            script.chmod(0o755)
        step.run("dpkg-gencontrol", f"-p{name}", f"-P{root}",
                 f"-Vguest:Depends={', '.join(host.GUEST_PACKAGES)}", cwd=top)
        step.run("sh", "-c", "find usr -type f -exec md5sum {} + "
                 "> DEBIAN/md5sums", cwd=root)
        step.run("chmod", "-R", "u=rwX,go=rX,a-s", root)
        step.run("dpkg-deb", "--root-owner-group", "-Zzstd", "--build", root,
                 top / deb)
        return Path(shutil.move(top / deb, output / deb))
