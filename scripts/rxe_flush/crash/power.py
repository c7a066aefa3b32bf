# SPDX-License-Identifier: GPL-2.0-or-later
"""Cutting a guest's power, and saying what that lost."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import Error, Timeout, UsageError
from ..vm.config import RXE_FLUSH, Config
from ..vm.node import Node
from .plan import Survey

NOTE = "power failure"  # on the timeline

_LINE = 64
_SHOWN_RANGES = 20
_WRITERS = {"qp": "QP {qp:#x} with key {key:#x}", "cpu": "CPU {cpu}",
            "device": "another device"}


@dataclass(frozen=True)
class Range:
    offset: int  # in the loss's device
    length: int
    writer: str
    lacks: str
    qp: int | None = field(default=None, compare=False)
    by_cpu: bool = field(default=False, compare=False)
    sources: tuple[str, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return (f"offset {self.offset:#x}, {self.length} bytes, written by "
                f"{self.writer}, with no {self.lacks}"
                + "".join(f"\n      {source}" for source in self.sources))


@dataclass(frozen=True)
class Loss:
    size: int
    count: int
    ranges: list[Range]  # the first few thousand
    device: str

    @property
    def shown(self) -> list[Range]:
        return self.ranges[:_SHOWN_RANGES]

    def with_sources(self, sources: Mapping[Range, Sequence[str]]) -> "Loss":
        return dataclasses.replace(self, ranges=[
            dataclasses.replace(it, sources=tuple(sources.get(it, it.sources)))
            for it in self.ranges])

    def __str__(self) -> str:
        if not self.size:
            return "lost nothing"
        lines = [f"lost {self.size} bytes of {self.device}:",
                 *map(str, self.shown)]
        if self.count > _SHOWN_RANGES:
            lines.append(f"and {self.count - _SHOWN_RANGES} more ranges")
        return "\n    ".join(lines)


def allow_failure(config: Config, feature: str) -> Config:
    if config.accel == "kvm":
        raise UsageError(
            f"{feature} needs TCG, not --accel kvm: KVM does not report CLWB, "
            "CLFLUSHOPT or CLFLUSH, so data that a guest's CPU has persisted "
            "would be lost")
    return dataclasses.replace(config, accel="tcg", power_can_fail=True)


def check_can_fail(node: Node) -> None:
    node.check_is_up()
    machine = node.machine
    if not (machine.pmem and machine.accel == "tcg"
            and (machine.nic == RXE_FLUSH or machine.config.power_can_fail)):
        raise UsageError("a power failure needs pmem, and TCG, and an "
                         "rxe-flush device in the node")


def start_afresh(node: Node) -> None:
    """Make a stopped guest's pmem durable, and count points from here."""
    _spare_metadata(node)
    node.set("power-fail-restart", True)


def survey(node: Node) -> Survey:
    """Stop the guest, and return the places that it has been through."""
    node.qmp("stop")
    return Survey(node.get("power-fail-points"),
                  node.get("power-fail-history"),
                  -(-node.get("counters")["unflushed_bytes"] // _LINE))


def arm(node: Node, kind: str, number: int, seed: int) -> None:
    """Have the power fail at that write, flush or fence from now."""
    node.set("power-fail-seed", seed)
    node.set(f"power-fail-at-{kind}", number)


def fail(node: Node, seed: int = 0) -> Loss:
    """Cut the power now. QEMU stays, with the guest stopped."""
    _spare_metadata(node)
    node.set("power-fail-seed", seed)
    node.set("power-fail", True)
    loss = last_loss(node)
    assert loss
    return loss


def wait_for_failure(node: Node, seconds: float) -> bool:
    try:
        if node.clock.is_virtual:
            node.clock.sleep(seconds)
        else:
            node.monitor.wait_for_event("STOP", seconds)
    except Timeout:
        return False
    return bool(last_loss(node))


def last_loss(node: Node) -> Loss | None:
    """Return what the power failure lost, if there has been one."""
    if not (report := node.get("power-fail-report")):
        return None
    if "error" in report:
        raise Error(f"{node.name}'s power cannot fail: {report['error']}")
    start, pmem = data_offset(node), node.machine.pmem
    return Loss(report["lost-bytes"], report["lost-ranges"], [
        Range(r["offset"] - start, r["length"],
              _WRITERS[r["writer"]].format_map(r),
              r["lacks"].replace("flush", "FLUSH"), r.get("qp"), "cpu" in r)
        for r in report["ranges"]], pmem.device if pmem else "pmem")


def _spare_metadata(node: Node) -> None:
    """The guest's kernel keeps `struct page`s there, and never flushes."""
    node.set("power-fail-spare", data_offset(node))


def data_offset(node: Node) -> int:
    return node.machine.pmem.data_offset if node.machine.pmem else 0
