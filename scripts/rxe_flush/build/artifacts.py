# SPDX-License-Identifier: GPL-2.0-or-later
"""Everything that a set of guests boots from."""

from dataclasses import dataclass
from pathlib import Path

from .. import host
from ..errors import UsageError
from ..paths import ARCHIVED, PACKAGED, PREBUILT
from ..vm.config import KERNELS, RXE_FLUSH, STABLE, Config
from . import image, initramfs, kernel, module, qemu, upstream


@dataclass(frozen=True)
class Artifacts:
    upstream: upstream.Upstream
    emulator: Path
    image: image.Image
    kernel: Path
    layers: list[Path]  # disks that go over the image's
    initramfs: Path


def build(config: Config) -> Artifacts:
    if config.qemu_src:
        qemu.series_of(config.qemu_src)  # refused before anything is built
    if ARCHIVED and (config.packages or config.kernel != STABLE):
        raise UsageError("the archive builds nothing, so --package and "
                         "--kernel need a checkout; --root / runs what the "
                         "host has")
    tree = None if config.kernel in KERNELS else Path(config.kernel)
    options = kernel.check(tree) if tree else set()
    host.require(host.BUILD_PACKAGES)
    # The guest comes first, so that a misspelt package is reported early.
    linux = base = image.base(STABLE if tree else config.kernel)
    layers = [image.layer(base, config.packages)] if config.packages else []
    if tree:
        linux, modules = kernel.build(tree, options)
        layers.append(linux.disk)
    else:
        modules = [module.build(base)] if RXE_FLUSH in config.nics else []
    tools = upstream.Upstream(PREBUILT) if PACKAGED else upstream.fetch()
    return Artifacts(tools, emulator(config.qemu_src), base, linux.kernel,
                     layers, initramfs.build(base, linux, modules))


def emulator(user_source: Path | None = None) -> Path:
    return PREBUILT / qemu.EMULATOR if PACKAGED else qemu.emulator(user_source)
