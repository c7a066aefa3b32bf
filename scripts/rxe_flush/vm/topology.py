# SPDX-License-Identifier: GPL-2.0-or-later
"""Where a node's CPUs, RAM and NICs are, as a guest finds them in sysfs.

One NIC is alone behind a root port. Several are as in a server: half on each
of two NUMA nodes, and two behind each PCIe switch.
"""

from dataclasses import dataclass
from pathlib import Path

from .config import Config
from .options import option, ram_backend, ram_file

_FIRST_BUSES = (0x40, 0x80)  # of each NUMA node's root complex
_NICS_PER_SWITCH = 2


@dataclass(frozen=True)
class Bank:
    """The RAM of one NUMA node."""

    id: str
    size: int
    suffix: str

    def file(self, stem: Path) -> Path:
        return stem.with_name(stem.name + self.suffix)


def _numa_nodes(config: Config) -> int:
    """A program may expect to run on the NUMA node of any NIC."""
    return min(len(_FIRST_BUSES), config.rails, config.cpus)


def banks(config: Config) -> list[Bank]:
    if (count := _numa_nodes(config)) == 1:
        # The board's own name, so that a node can migrate to any other.
        return [Bank("pc.ram", config.memory, "")]
    return [Bank(f"ram{number}", config.memory // count, f"-{number}")
            for number in range(count)]


def cpus_and_ram(config: Config, stem: Path | None,
                 private: bool) -> list[str]:
    """Keep RAM in files or, if `private`, only start from what they hold."""
    if (count := _numa_nodes(config)) == 1:
        bank, = banks(config)
        return ["-smp", str(config.cpus),
                *(ram_file(bank.id, stem, bank.size, private) if stem else [])]
    # Linux warns of a socket that spans NUMA nodes.
    sockets = config.cpus if config.cpus % count else count
    argv = ["-smp", f"{config.cpus},sockets={sockets}"]
    for number, bank in enumerate(banks(config)):
        first, end = (config.cpus * n // count for n in (number, number + 1))
        argv += ["-object",
                 ram_backend(bank.id, stem and bank.file(stem), bank.size,
                             private),
                 "-numa", f"node,memdev={bank.id},cpus={first}-{end - 1}"]
    return argv


def slots(config: Config) -> list[str]:
    """Make a bus `slotJ` for each rail J, in the order of PCI addresses."""
    if config.rails == 1:
        return ["-device", "pcie-root-port,id=slot0,chassis=1"]
    count, devices = _numa_nodes(config), []
    for number in range(count):
        rails = [rail for rail in range(config.rails)
                 if rail * count // config.rails == number]
        numa = {"numa_node": number} if count > 1 else {}
        devices += [option("pxb-pcie,bus=pcie.0", id=f"root{number}",
                           bus_nr=_FIRST_BUSES[number], **numa)]
        for at in range(0, len(rails), _NICS_PER_SWITCH):
            devices += _switch(f"root{number}",
                               rails[at:at + _NICS_PER_SWITCH])
    return [word for device in devices for word in ("-device", device)]


def root_buses(config: Config) -> list[str]:
    count = _numa_nodes(config) if config.rails > 1 else 0
    return ["pcie.0", *(f"root{number}" for number in range(count))]


def _switch(root: str, rails: list[int]) -> list[str]:
    port, switch = f"port{rails[0]}", f"switch{rails[0]}"
    return [option("pcie-root-port", id=port, bus=root, chassis=2,
                   slot=rails[0]),
            option("rxe-flush-upstream", id=switch, bus=port),
            *(option("rxe-flush-downstream", id=f"slot{rail}", bus=switch,
                     chassis=1, slot=rail) for rail in rails)]
