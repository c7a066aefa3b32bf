# SPDX-License-Identifier: GPL-2.0-or-later
"""Which provider the guests' libibverbs drives the device with."""

import os
from pathlib import Path

from ..build import provider, rdma_core
from ..errors import UsageError
from . import folders
from .config import FAULT_PREFIX, RXE_FLUSH, STOCK, Config

DRIVER = f"{provider.FOLDER}/{provider.NAME}"  # as libibverbs is told of it

# In the order in which the dynamic linker usually looks.
_LIBRARIES = ["usr/local/lib/*-linux-*", "usr/local/lib*", "usr/lib/*-linux-*",
              "usr/lib64", "lib*", "usr/lib*", "opt/*/lib*"]
_PROVIDERS = ["libibverbs/librxe-rdmav*.so", "librxe-rdmav*.so"]


def environment(config: Config, nic: str) -> dict[str, str]:
    """Return the variables of libibverbs and of providers/loader."""
    if config.provider == STOCK:
        return {"RXF_PROVIDER": STOCK}
    if nic != RXE_FLUSH:
        return {}
    env = {"RDMAV_DRIVERS": DRIVER}
    if library := _unknown_library(config):
        env["RXF_PROVIDER_FALLBACK"] = library
    return env


def check_fault(config: Config, name: str, value: object) -> None:
    """Refuse a fault that the guests' provider would silently leave out."""
    if (name.removeprefix(FAULT_PREFIX) == "fail"
            and "post" in str(value).lower()
            and (config.provider == STOCK or _unknown_library(config))):
        raise UsageError(f"fail={value}: only our own provider can refuse a "
                         "post, and these guests have the stock one; status="
                         "LOC_QP_OP_ERR fails a request with either")


def warning(config: Config) -> str | None:
    """Refuse what cannot work. A missing provider gets only a warning, as a
    program may bring an rdma-core of its own.
    """
    for option in config.device_options:
        check_fault(config, option.name, option.value)
    if not config.root:
        return None
    ours = config.provider == RXE_FLUSH and set(config.nics) == {RXE_FLUSH}
    unknown = _unknown_library(config)
    if (unknown or not ours or not _library(config)) and not any(
            any(folder.glob(pattern)) for folder in _folders(config)
            for pattern in _PROVIDERS):
        return (f"{config.root} has no rxe provider (librxe-rdmav*.so), "
                "without which libibverbs finds no device; install "
                "ibverbs-providers on Debian or Ubuntu, libibverbs on Fedora "
                "or RHEL, or else rdma-core")
    if unknown and config.provider == RXE_FLUSH and RXE_FLUSH in config.nics:
        return (f"{unknown} in {config.root} gets the stock rxe provider, as "
                f"ours is built for rdma-core {rdma_core.LAYOUTS[0].first} to "
                f"{rdma_core.NEWEST}")
    return None


def _folders(config: Config) -> list[Path]:
    """List where the user's root may have libraries."""
    if not (root := config.root):
        return []
    env = folders.environment(config)
    named = env.get("LD_LIBRARY_PATH", "").split(":")
    if prefix := env.get("CONDA_PREFIX"):
        named.append(f"{prefix}/lib")
    places = [*(root / name.lstrip("/") for name in named if name),
              *(path for pattern in _LIBRARIES for path in root.glob(pattern))]
    return [path for path in places if os.access(path, os.R_OK | os.X_OK)]


def _library(config: Config) -> str | None:
    """Name the libibverbs that programs get, unless they bring their own."""
    root = config.root or Path()
    for folder in _folders(config):
        link = "/" / folder.relative_to(root) / "libibverbs.so.1"
        file = folders.resolve(root, link)
        if (root / file.relative_to("/")).is_file():
            return file.name
    return None


def _unknown_library(config: Config) -> str | None:
    name = _library(config)
    known = name and name.rpartition(".")[0] in rdma_core.libraries()
    return None if known else name
