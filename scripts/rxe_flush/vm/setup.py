# SPDX-License-Identifier: GPL-2.0-or-later
"""What a node's guest/overlay/usr/lib/rxe-flush/set-up is told."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from . import folders, network, provider
from .cmdline import Machine
from .config import RXE_FLUSH

PROGRAM = "/usr/lib/rxe-flush/set-up"


def preload(machine: Machine) -> list[str]:
    """Return what can be done once, for all nodes of this kind."""
    parts = ["dax"] if machine.pmem else []
    return [PROGRAM, *(f"preload={part}"
                       for part in [*parts, *_drivers(machine)])]


def _drivers(machine: Machine) -> list[str]:
    return sorted({kind.replace("-", "_") for kind in machine.kinds})


def nics(machine: Machine, rails: Iterable[int]) -> dict[str, str]:
    """Return the variable that says which NICs a step is for."""
    return {"NICS": "\n".join(
        f"{rail} {machine.kinds[rail]} {network.mac(machine.index, rail)} "
        f"{network.address(machine.index, rail)}/{network.PREFIX_LENGTH}"
        for rail in sorted(rails, reverse=True))}


def steps(machine: Machine) -> list[str]:
    config, pmem = machine.config, machine.pmem
    steps = [f"nics={' '.join(_drivers(machine))}"]
    if root := config.root:
        steps.append(f"root={folders.resolve(root, Path('/lib/modules'))}")
    for tag, mount in folders.tagged(config).items():
        target = folders.resolve(root, mount.target) if root else mount.target
        steps.append(f"share={tag}={target}")
    if pmem:
        if not pmem.formatted:
            steps.append(f"format_{pmem.mode}")
        steps.append(pmem.mode)
    if machine.nic == RXE_FLUSH and config.provider == RXE_FLUSH:
        steps.append(f"provider={provider.DRIVER}")
    if machine.index in config.sanitized:
        steps.append("witness")
    if root:
        steps.append("enter")
    return steps


def variables(machine: Machine, env: Mapping[str, str]) -> dict[str, str]:
    """`env` is for the commands that come by ssh."""
    index, config = machine.index, machine.config
    hosts = ["127.0.0.1 localhost", "::1 localhost",
             *(f"{network.address(k)} node{k} node{k}.0"
               for k in range(config.nodes)),
             *(f"{network.address(k, rail)} node{k}.{rail}"
               for k in range(config.nodes)
               for rail in range(1, config.rails))]
    # sshd's configuration has no way to write a newline.
    settings = [re.sub(r'["\\]', r"\\\g<0>", f"{name}={value}")
                for name, value in env.items() if "\n" not in value]
    return {"NAME": f"node{index}", **nics(machine, range(config.rails)),
            "MTU": str(network.MTU), "HOSTS": "\n".join(hosts),
            "ROOT": folders.ASSEMBLY if config.root else "",
            "SSH_ROOT": (folders.root_of_commands(config) if config.root
                         else "none"),
            "SSH_ENV": " ".join(f'"{setting}"' for setting in settings)}
