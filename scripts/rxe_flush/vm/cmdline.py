# SPDX-License-Identifier: GPL-2.0-or-later
"""The QEMU command line of one node."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .. import arch
from ..build.artifacts import Artifacts
from . import folders, network, topology
from .config import EADR, EPOCH, FAULT_PREFIX, GIB, MIB, RXE_FLUSH, Config
from .options import option
from .pmem import PmemFile

DEVICE = "rxe-flush-pci"
DEVICE_ID = "rxf0"
LOCKSTEP_ID = "lockstep"
PMEM_ID = "pmem0"
DEVICES = "/machine/peripheral"  # a bare name makes QEMU search its tree
RECORDER = f"{DEVICES}/trace"

# Each descriptor that the main loop polls adds to the latency of every frame.
_NO_EVENTFD = "ioeventfd=off"

_KERNEL_ARGS = [
    # Warnings reach the console, and an oops or a panic ends QEMU.
    arch.KERNEL_CONSOLE, arch.KERNEL_PRINTS_AT_ONCE, arch.KERNEL_PRINTS_CODE,
    "loglevel=5 printk.time=1 oops=panic panic=-1",
    # For speed.
    arch.KERNEL_TRUSTS_CLOCK, "mitigations=off cryptomgr.notests nowatchdog",
    "init_on_alloc=0 audit=0 lsm=capability"]


class Ram(NamedTuple):
    """Files for a guest's RAM. If they are private, it only starts there."""

    stem: Path | None = None
    private: bool = False


def nic_id(kind: str, rail: int) -> str:
    return f"rxf{rail}" if kind == RXE_FLUSH else f"nic{rail}"


def device_properties(config: Config, node: int, rail: int) -> dict[str, str]:
    properties, peer = config.properties(node, rail), f"{FAULT_PREFIX}peer"
    if peer in properties:
        properties[peer] = network.peer_mac(config, properties[peer], rail)
    if config.seeded:
        # No guest waits for the host, so none needs an allowance for it.
        properties.setdefault("min-timeout-ms", "0")
    return properties


def rewinder(memory: str, file: Path | None) -> list[str]:
    return ["-device", option("rxe-flush-rewind", id=f"rewind-{memory}",
                              memdev=memory, **{"file": file} if file else {})]


@dataclass(frozen=True)
class Machine:
    """What stays the same from one boot of a node to the next."""

    index: int
    config: Config
    artifacts: Artifacts
    accel: str
    pmem: PmemFile | None
    record: Path | None = field(default=None, kw_only=True)  # the timeline's

    @property
    def nic(self) -> str:
        return self.config.nics[self.index]

    @property
    def kinds(self) -> list[str]:
        return self.config.kinds(self.index)

    @property
    def device_id(self) -> str:
        """Name a device of ours, any of which can cut the power."""
        return nic_id(RXE_FLUSH, self.kinds.index(self.nic))

    @property
    def ram_file(self) -> Path:
        assert self.config.ram_files
        return self.config.ram_files / f"node{self.index}.ram"

    @property
    def written_files(self) -> list[Path | None]:
        """Those that QEMU does not outlive a failure to write."""
        return [self.config.pcap, self.config.ram_files and self.ram_file,
                self.pmem.path if self.pmem else None]

    def argv(self, console: Path, agent: int, monitor: int,
             cable: network.Cable | None, ram: Ram,
             clock: Sequence[int] = ()) -> list[str]:
        return [
            str(self.artifacts.emulator), *self._board(), *self._boot(),
            "-chardev", option("file", id="console", path=console),
            "-serial", "chardev:console",
            "-chardev", f"socket,id=qmp,fd={monitor}",
            "-qmp", "chardev:qmp",
            *(self._lockstep(agent, *clock) if self.config.seeded
              else ["-chardev", f"socket,id=agent,fd={agent}"]),
            "-device", f"virtio-serial-pci,max_ports=2,{_NO_EVENTFD}",
            "-device", "virtserialport,chardev=agent,nr=1",
            *folders.qemu_args(self.config), *self._nvdimm(),
            *topology.cpus_and_ram(self.config, *ram), *self._rewinders(ram),
            *self.config.qemu_args,
            # Last, or their root buses would get devices that name no bus.
            *self._nic(cable)]

    def _lockstep(self, control: int, memory: int = 0) -> list[str]:
        start = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(EPOCH))
        return ["-icount", "shift=0,sleep=off", "-seed", "1",
                "-rtc", f"base={start},clock=vm",
                # The devices' state is saved with none, and must load.
                "-global", "migration.send-configuration=off",
                "-machine", "suppress-vmdesc=on",
                "-chardev", "lockstep,id=agent", "-device",
                option("lockstep,port=agent", id=LOCKSTEP_ID, node=self.index,
                       epoch=EPOCH,
                       **{"memory-fd": memory, "control-fd": control})]

    def _rewinders(self, ram: Ram) -> list[str]:
        config = self.config
        if not config.seeded or config.ram_files:
            return []
        files = {bank.id: bank.file(ram.stem) if ram.stem and ram.private
                 else None for bank in topology.banks(config)}
        if self.pmem and config.restarts:
            files[PMEM_ID] = self.pmem.saved
        return [word for it in files.items() for word in rewinder(*it)]

    def _board(self) -> list[str]:
        memory = f"{self.config.memory // MIB}M"
        if self.pmem:
            most = self.config.memory + self.pmem.size + GIB
            memory += f",slots=2,maxmem={most // MIB}M"
        return ["-name", f"node{self.index}", "-nodefaults", "-display",
                "none", "-action", "reboot=shutdown", "-accel", self.accel,
                "-machine", arch.BOARD, "-m", memory, "-cpu",
                arch.COUNTED_CPU if self.config.seeded else arch.CPU]

    def _boot(self) -> list[str]:
        built = self.artifacts
        append = [*_KERNEL_ARGS, f"rxf_layers={len(built.layers)}",
                  f"rxf_shares={len(self.config.shares)}",
                  *([arch.KERNEL_COUNTED_CLOCK, "rxf_seeded=1"]
                    if self.config.seeded else
                    arch.kernel_clock_rate() if self.accel == "tcg" else []),
                  *self.config.kernel_args]
        argv = ["-kernel", str(built.kernel), "-append", " ".join(append),
                "-initrd", str(built.initramfs)]
        for number, disk in enumerate([built.image.disk, *built.layers]):
            argv += ["-drive", option("if=none", id=f"disk{number}", file=disk,
                                      format="raw", readonly="on"),
                     "-device",
                     f"virtio-blk-pci,drive=disk{number},{_NO_EVENTFD}"]
        return argv

    def _nic(self, cable: network.Cable | None) -> list[str]:
        argv = topology.slots(self.config)
        if self.record:
            argv += ["-device", option("rxe-flush-trace", file=self.record,
                                       id=Path(RECORDER).name)]
        for rail, kind in enumerate(self.kinds):
            settings = {"id": nic_id(kind, rail), "bus": f"slot{rail}",
                        "mac": network.mac(self.index, rail)}
            if cable:
                settings["netdev"] = network.netdev(rail)
                argv += cable.qemu_args(rail)
            if kind != RXE_FLUSH:
                # Or, after a load with no announcements, a reset crashes QEMU.
                settings["guest_announce"] = "off"
                if self.config.seeded:
                    settings["ioeventfd"] = "off"
                argv += ["-device",
                         option("virtio-net-pci,romfile=", **settings)]
                continue
            if self.config.pcap:
                settings["mirror-loopback"] = "on"
            if self.record:
                settings |= {"trace": RECORDER, "trace-rail": str(rail)}
            settings |= device_properties(self.config, self.index, rail)
            argv += ["-device", option(DEVICE, **settings)]
        return [*self._power_switch(), *argv]

    @property
    def _platform(self) -> str:
        return self.config.properties(
            self.index, self.kinds.index(self.nic)).get("platform", "strict")

    def _power_switch(self) -> list[str]:
        """Our device follows all of pmem, even with no link and no driver."""
        if self.nic == RXE_FLUSH or not self.config.power_can_fail:
            return []
        return ["-device", option(DEVICE, id=DEVICE_ID,
                                  platform=self._platform)]

    def _nvdimm(self) -> list[str]:
        if not self.pmem:
            return []
        backend = option("memory-backend-file,share=on,align=2M", id=PMEM_ID,
                         size=self.pmem.size, **{"mem-path": self.pmem.handle})
        # What firmware says is saved when the power fails. DDIO does not
        # change that: the other platforms both have ADR alone.
        domain = "cpu" if self._platform.lower() == EADR else "mem-ctrl"
        return ["-machine", f"nvdimm=on,nvdimm-persistence={domain}",
                "-object", backend,
                "-device", f"nvdimm,id=nvdimm0,memdev={PMEM_ID}"]
