# SPDX-License-Identifier: GPL-2.0-or-later
"""The description of a set of guests, and its limits."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..errors import UsageError
from . import disturbances

RXE_FLUSH = "rxe-flush"
SOFT_ROCE = "soft-roce"
NICS = (RXE_FLUSH, SOFT_ROCE)
STOCK = "stock"
PROVIDERS = (RXE_FLUSH, STOCK)
EADR = "eadr"
PLATFORMS = ("strict", "ddio-off", EADR)
FAULT_PREFIX = "fault-"
SANITIZE = "sanitize"
ACCELERATORS = ("auto", "kvm", "tcg")
STABLE = "stable"
BACKPORTS = "backports"
KERNELS = (STABLE, BACKPORTS)
DEVDAX = "devdax"
FSDAX = "fsdax"
PMEM_MODES = (DEVDAX, FSDAX)

MIB = 1 << 20
GIB = 1 << 30
MAX_NODES = 32
MAX_RAILS = 8
MAX_CPUS = 64
MAX_SHARES = 16
SHARE = Path("/share")
MEMORY_RANGE = (256 * MIB, 256 * GIB)
PMEM_RANGE = (32 * MIB, 256 * GIB)
TRACE_RANGE = (2 * MIB, 4 * GIB)
PMEM_ALIGNMENT = 2 * MIB
DEFAULT_PMEM_SIZE = 256 * MIB
# When a seeded run's guests boot: in 2035, so that files are from their past.
EPOCH = 2051222400

_LAUNCHER_PROPERTIES = ("id", "netdev", "mac", "bus", "addr", "driver")
PLACE = r"(?:node)?([0-9]{1,9})(?:\.([0-9]{1,9}))?"


class Place(NamedTuple):
    """A node, or one of its NICs."""

    node: int
    rail: int | None = None

    @staticmethod
    def parse(text: str) -> "Place":
        if not (match := re.fullmatch(PLACE, text.strip().lower())):
            raise UsageError(f"{text!r} is not a node or a NIC, such as node1 "
                             "or node1.0")
        return Place(int(match[1]), int(match[2]) if match[2] else None)

    def covers(self, node: int, rail: int) -> bool:
        return self.node == node and self.rail in (None, rail)

    def __str__(self) -> str:
        return f"node{self.node}" + f".{self.rail}" * (self.rail is not None)


@dataclass(frozen=True)
class DeviceOption:
    """A property of the rxe-flush device, in one place or everywhere."""

    name: str
    value: str
    node: int | None = None
    rail: int | None = None
    given_by: str = field(default="--device-option", compare=False)

    @property
    def place(self) -> Place | None:
        return None if self.node is None else Place(self.node, self.rail)


@dataclass(frozen=True)
class Mount:
    """A folder of the host's, and where the guests have it."""

    source: Path
    target: Path


@dataclass(frozen=True)
class Config:
    nics: tuple[str, ...] = (RXE_FLUSH,)  # ours if any of the node's is
    rails: int = 1
    soft_rails: tuple[Place, ...] = ()  # in nodes that also have ours
    provider: str = RXE_FLUSH
    share: Path | None = None  # at /share
    mounts: tuple[Mount, ...] = ()
    root: Path | None = None
    workdir: Path | None = None
    env: tuple[tuple[str, str], ...] = ()
    pmem: Path | None = None
    pmem_size: int | None = None
    pmem_mode: str | None = None  # by default each file's own, or DEVDAX
    pcap: Path | None = None
    trace: Path | None = None
    trace_size: int = 16 * MIB  # of each node's record
    keeps_record: bool = False  # even with no trace to write
    packages: tuple[str, ...] = ()
    accel: str = "auto"
    memory: int = GIB
    cpus: int = 1
    kernel_args: tuple[str, ...] = ()
    qemu_src: Path | None = None
    kernel: str = STABLE
    device_options: tuple[DeviceOption, ...] = ()
    suppressions: tuple[Path, ...] = ()
    findings: Path | None = None  # the sanitizer's report
    qemu_args: tuple[str, ...] = ()
    log_refusals: bool = False  # takes over QEMU's log, traces included
    power_can_fail: bool = False  # on Soft-RoCE nodes too
    warm: bool = False  # start from a saved state, where that is possible
    ram_files: Path | None = None  # a folder, for snapshots
    seed: int | None = None
    disturb: tuple[str, ...] = ()
    journal: Path | None = None
    restarts: bool = False  # for many seeded runs, on copies of the pmem
    frozen: tuple[Path, ...] = ()  # shares in which a change is only reported

    @property
    def nodes(self) -> int:
        return len(self.nics)

    @property
    def seeded(self) -> bool:
        return self.seed is not None

    @property
    def records(self) -> bool:
        """A seeded run always does, or asking for a trace would change it."""
        return bool(self.trace or self.keeps_record or self.seeded)

    @property
    def shares(self) -> list[Mount]:
        """Return all of them, each before those that are inside it."""
        first = [Mount(self.share, SHARE)] if self.share else []
        return sorted({*first, *self.mounts}, key=lambda mount: mount.target)

    def kinds(self, node: int) -> list[str]:
        """Return the kind of each of a node's NICs."""
        return [SOFT_ROCE if (node, rail) in self.soft_rails
                else self.nics[node] for rail in range(self.rails)]

    def properties(self, node: int, rail: int = 0) -> dict[str, str]:
        """The setting for the fewest NICs wins."""
        return {option.name: option.value
                for scope in (None, Place(node), Place(node, rail))
                for option in self.device_options if option.place == scope}

    @property
    def sanitized(self) -> list[int]:
        """Return the nodes whose sanitizer is on, in any of QEMU's words."""
        return [node for node in range(self.nodes) if any(
            kind == RXE_FLUSH and self.properties(node, rail).get(SANITIZE)
            in ("on", "yes", "true", "y")
            for rail, kind in enumerate(self.kinds(node)))]

    def check_place(self, place: Place) -> None:
        if not 0 <= place.node < self.nodes:
            raise UsageError(f"there is no node{place.node}; the last is "
                             f"node{self.nodes - 1}")
        if (place.rail or 0) >= self.rails:
            raise UsageError(f"there is no {place}, as the last rail is "
                             f"{self.rails - 1}; see --rails")

    def validate(self) -> None:
        """Refuse what cannot work, before anything is built or started."""
        check_range("--nodes", self.nodes, 1, MAX_NODES)
        check_range("--rails", self.rails, 1, MAX_RAILS)
        check_range("--cpus", self.cpus, 1, MAX_CPUS)
        _check_size("--memory", self.memory, *MEMORY_RANGE)
        _check_size("--trace-size", self.trace_size, *TRACE_RANGE)
        if self.pmem_size is not None:
            _check_size("--pmem-size", self.pmem_size, *PMEM_RANGE)
            if not self.pmem:
                raise UsageError("--pmem-size needs --pmem")
        if self.pmem_mode and not self.pmem:
            raise UsageError("--pmem-mode needs --pmem")
        for nic in self.nics:
            check_nic(nic)
        for name in self.packages:
            if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]{1,99}", name):
                raise UsageError(f"--package: {name!r} is not a valid name "
                                 "for a Debian package")
        for option in self.device_options:
            self._validate_device_option(option)
        if (self.suppressions or self.findings) and not self.sanitized:
            raise UsageError("--suppress and --findings need --sanitize")
        self._validate_seed()
        self._validate_shares()
        self._validate_paths()

    def _validate_seed(self) -> None:
        if (self.disturb or self.journal) and not self.seeded:
            raise UsageError("--disturb and --journal need --seed")
        if self.seeded and self.accel == "kvm":
            raise UsageError("a seeded run needs TCG, not --accel kvm: only "
                             "an emulated CPU counts its instructions")
        for word in {*self.disturb} - {disturbances.ALL}:
            self.check_place(Place(disturbances.node_of(word)))

    def _validate_device_option(self, option: DeviceOption) -> None:
        if option.name in _LAUNCHER_PROPERTIES:
            raise UsageError(f"{option.given_by}: the launcher sets "
                             f"{option.name!r} itself")
        first = next(it for it in self.device_options
                     if (it.name, it.place) == (option.name, option.place))
        if first != option:
            raise UsageError(f"{option.given_by}: {option.name} is given "
                             f"twice, as {first.value} and as {option.value}")
        if not (place := option.place):
            if RXE_FLUSH not in self.nics:
                raise UsageError(f"{option.given_by}: no node has an "
                                 "rxe-flush device")
        elif not any(kind == RXE_FLUSH and place.covers(node, rail)
                     for node in range(self.nodes)
                     for rail, kind in enumerate(self.kinds(node))):
            raise UsageError(f"{option.given_by}: there is no {place} with an "
                             "rxe-flush device")

    def _validate_shares(self) -> None:
        sources: dict[Path, Path] = {}
        for mount in self.shares:
            check_folder("--share", mount.source)
            if len(mount.target.parts) == 1:
                raise UsageError("no share can be at /, nor can --root be "
                                 "used from there: change to a project's "
                                 "folder")
            if sources.setdefault(mount.target, mount.source) != mount.source:
                raise UsageError(f"--share: {mount.target} is given twice, as "
                                 f"{sources[mount.target]} and as "
                                 f"{mount.source}")

    def _validate_paths(self) -> None:
        if self.root:
            check_folder("--root", self.root)
            if not any(os.path.lexists(self.root / name)
                       for name in ("bin", "usr")):
                raise UsageError(f"--root: {self.root} has no bin or usr; "
                                 "name the top of a Linux system, such as /")
            if self.packages:
                raise UsageError("--package adds to the image that --root "
                                 f"replaces; install it in {self.root}")
        if self.pmem and self.pmem.exists():
            check_folder("--pmem", self.pmem)
        outputs = {"--pcap": self.pcap, "--trace": self.trace,
                   "--findings": self.findings, "--journal": self.journal}
        for option, file in outputs.items():
            if file:
                check_folder(option, file.parent)
                if file.is_dir():
                    raise UsageError(f"{option}: {file} is a folder")
                if sum(file == other for other in outputs.values()) > 1:
                    raise UsageError(f"{option}: another option writes {file}")
        if self.qemu_src:
            check_folder("--qemu-src", self.qemu_src)
            if not (self.qemu_src / "qemu-options.hx").exists():
                raise UsageError(f"--qemu-src: {self.qemu_src} is not a QEMU "
                                 "source tree")


def format_size(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB")):
        if size and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} bytes"


def check_nic(kind: str) -> None:
    if kind not in NICS:
        raise UsageError(f"--nic: unknown kind {kind!r}; choose from "
                         f"{', '.join(NICS)}")


def check_range(option: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise UsageError(f"{option} must be from {low} to {high}, not {value}")


def _check_size(option: str, size: int, low: int, high: int) -> None:
    if not low <= size <= high or size % PMEM_ALIGNMENT:
        raise UsageError(
            f"{option} must be a multiple of {format_size(PMEM_ALIGNMENT)} "
            f"from {format_size(low)} to {format_size(high)}, "
            f"not {format_size(size)}")


def check_folder(option: str, path: Path) -> None:
    if not path.is_dir():
        problem = "is not a folder" if path.exists() else "does not exist"
        raise UsageError(f"{option}: {path} {problem}")
