# SPDX-License-Identifier: GPL-2.0-or-later
"""Everything that a set of guests boots from."""

from dataclasses import dataclass
from pathlib import Path

from .. import host
from ..errors import UsageError
from ..paths import ARCHIVED, PACKAGED, PREBUILT
from ..vm.config import RXE_FLUSH, STABLE, Config
from . import image, initramfs, module, qemu, upstream


@dataclass(frozen=True)
class Artifacts:
    upstream: upstream.Upstream
    emulator: Path
    image: image.Image
    layer: Path | None
    initramfs: Path


def build(config: Config) -> Artifacts:
    if config.qemu_src:
        qemu.series_of(config.qemu_src)  # refused before anything is built
    if ARCHIVED and (config.packages or config.kernel != STABLE):
        raise UsageError("the archive builds nothing, so --package and "
                         "--kernel need a checkout; --root / runs what the "
                         "host has")
    host.require(host.BUILD_PACKAGES)
    # The guest comes first, so that a misspelt package is reported early.
    base = image.base(config.kernel)
    layer = image.layer(base, config.packages) if config.packages else None
    wanted = [module.SHARE_APPEND]
    if RXE_FLUSH in config.nics:
        wanted.append(module.DRIVER)
    modules = [module.build(base, it) for it in wanted]
    tools = upstream.Upstream(PREBUILT) if PACKAGED else upstream.fetch()
    return Artifacts(tools, emulator(config.qemu_src), base, layer,
                     initramfs.build(base, modules))


def emulator(user_source: Path | None = None) -> Path:
    return PREBUILT / qemu.EMULATOR if PACKAGED else qemu.emulator(user_source)
