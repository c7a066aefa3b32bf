# SPDX-License-Identifier: GPL-2.0-or-later
"""The QEMU command line of one node."""

from dataclasses import dataclass
from pathlib import Path

from .. import arch
from ..build.artifacts import Artifacts
from . import folders, network
from .config import EADR, GIB, MIB, RXE_FLUSH, Config
from .options import option, ram_file
from .pmem import PmemFile

DEVICE = "rxe-flush-pci"
DEVICE_ID = "rxf0"

# Each descriptor that the main loop polls adds to the latency of every frame.
_NO_EVENTFD = "ioeventfd=off"

_KERNEL_ARGS = [
    # Warnings reach the console, and an oops or a panic ends QEMU.
    arch.KERNEL_CONSOLE, arch.KERNEL_PRINTS_AT_ONCE, arch.KERNEL_PRINTS_CODE,
    "loglevel=5 printk.time=1 oops=panic panic=-1",
    # For speed.
    arch.KERNEL_TRUSTS_CLOCK, "mitigations=off cryptomgr.notests nowatchdog",
    "init_on_alloc=0 audit=0 lsm=capability"]


@dataclass(frozen=True)
class Machine:
    """What stays the same from one boot of a node to the next."""

    index: int
    config: Config
    artifacts: Artifacts
    accel: str
    pmem: PmemFile | None

    @property
    def nic(self) -> str:
        return self.config.nics[self.index]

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
             cable: network.Cable | None, from_snapshot: bool) -> list[str]:
        return [
            str(self.artifacts.emulator), *self._board(), *self._boot(),
            "-chardev", option("file", id="console", path=console),
            "-serial", "chardev:console",
            "-chardev", f"socket,id=qmp,fd={monitor}",
            "-mon", "qmp,mode=control",
            "-chardev", f"socket,id=agent,fd={agent}",
            "-device", f"virtio-serial-pci,max_ports=2,{_NO_EVENTFD}",
            "-device", "virtserialport,chardev=agent,nr=1",
            *self._nic(cable), *folders.qemu_args(self.config),
            *self._nvdimm(), *self._ram_file(from_snapshot),
            *self.config.qemu_args]

    def _board(self) -> list[str]:
        memory = f"{self.config.memory // MIB}M"
        if self.pmem:
            most = self.config.memory + self.pmem.size + GIB
            memory += f",slots=2,maxmem={most // MIB}M"
        return ["-name", f"node{self.index}", "-nodefaults", "-display",
                "none", "-action", "reboot=shutdown", "-accel", self.accel,
                "-machine", arch.BOARD, "-cpu", arch.CPU,
                "-smp", str(self.config.cpus), "-m", memory]

    def _ram_file(self, from_snapshot: bool) -> list[str]:
        if not self.config.ram_files:
            return []
        return [*ram_file("ram", self.ram_file, self.config.memory,
                          private=from_snapshot),
                *(["-incoming", "defer"] if from_snapshot else [])]

    def _boot(self) -> list[str]:
        built = self.artifacts
        append = [*_KERNEL_ARGS, f"rxf_layers={len(built.layers)}",
                  f"rxf_shares={len(self.config.shares)}",
                  *(arch.kernel_clock_rate() if self.accel == "tcg" else []),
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
        settings = {"bus": "slot0", "mac": network.mac(self.index)}
        argv = ["-device", "pcie-root-port,id=slot0,chassis=1"]
        if cable:
            settings["netdev"] = network.NETDEV
            argv += cable.qemu_args
        if self.nic != RXE_FLUSH:
            return [*argv, *self._power_switch(), "-device",
                    option("virtio-net-pci,id=nic0,romfile=", **settings)]
        if self.config.pcap:
            settings["mirror-loopback"] = "on"
        settings |= self.config.properties(self.index)
        return [*argv, "-device", option(DEVICE, id=DEVICE_ID, **settings)]

    def _power_switch(self) -> list[str]:
        """Our device follows all of pmem, even with no link and no driver."""
        if not self.config.power_can_fail:
            return []
        platform = self.config.properties(self.index).get("platform", "strict")
        return ["-device", option(DEVICE, id=DEVICE_ID, platform=platform)]

    def _nvdimm(self) -> list[str]:
        if not self.pmem:
            return []
        backend = option("memory-backend-file,id=pmem0,share=on,align=2M",
                         size=self.pmem.size, **{"mem-path": self.pmem.handle})
        # What firmware says is saved when the power fails. DDIO does not
        # change that: the other platforms both have ADR alone.
        platform = self.config.properties(self.index).get("platform", "")
        domain = "cpu" if platform.lower() == EADR else "mem-ctrl"
        return ["-machine", f"nvdimm=on,nvdimm-persistence={domain}",
                "-object", backend,
                "-device", "nvdimm,id=nvdimm0,memdev=pmem0"]
