# SPDX-License-Identifier: GPL-2.0-or-later
"""One of a node's NICs: its names, its counters and its faults."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..errors import Error, UsageError
from . import disturbances, faults, network, provider, setup
from .agent import DEFAULT_TIMEOUT
from .cmdline import DEVICES, nic_id
from .config import FAULT_PREFIX, RXE_FLUSH, Place

if TYPE_CHECKING:
    from .node import Node

_LINK_DOWN = "link-down"
_ADDRESS_LOST = "address-lost"
# The launcher does these itself, or can for a NIC that is not ours.
_OF_ANY_NIC = {_LINK_DOWN, _ADDRESS_LOST}
_HARMLESS = re.compile(r"[\w-]+=(0\D*|any|none|False|SUCCESS)|chance=100%")
_SECONDS = 10
_SOFT_ROCE_COUNTERS = """
cd "/sys/class/infiniband/$1/ports/1/hw_counters" &&
    grep --exclude=lifespan ^ -- *
"""


class Nic:
    def __init__(self, node: "Node", rail: int) -> None:
        config = node.machine.config
        self.node = node
        self.rail = rail
        self.kind = config.kinds(node.index)[rail]
        self.name = str(Place(node.index, rail if config.rails > 1 else None))
        self.address = network.address(node.index, rail)
        self.id = nic_id(self.kind, rail)
        self._faults_at_boot: dict[str, str] = {}  # of those changed since
        self._carrier = True  # of Soft-RoCE's, which has no such property
        self._address_lost = False
        self._moved_from: int | None = None  # the GID's index at boot

    @property
    def device(self) -> str:
        return self._variable("RXF_DEV")

    @property
    def gid_index(self) -> int:
        return int(self._variable("RXF_GID"))

    @property
    def netdev(self) -> str:
        return self._variable("RXF_NETDEV")

    def _variable(self, name: str) -> str:
        return self.node.env[f"{name}S"].split(",")[self.rail]

    def get(self, name: str) -> Any:
        """Read a property of the rxe-flush device."""
        return self.node.qmp("qom-get", path=f"{DEVICES}/{self.id}",
                             property=name)

    def counters(self) -> dict[str, int]:
        """Return the NIC's counters. Soft-RoCE's have names of their own."""
        if self.kind == RXE_FLUSH:
            return dict(self.get("counters"))
        text = self._ask("sh", "-c", _SOFT_ROCE_COUNTERS, "sh", self.device)
        return {name: int(value)
                for name, value in re.findall(r"(\w+):(\d{1,20})", text)}

    def qps(self) -> list[dict[str, Any]]:
        """List the QPs. Of Soft-RoCE's, less is known."""
        if self.kind == RXE_FLUSH:
            return list(self.get("qps"))
        text = self._ask("rdma", "--json", "resource", "show", "qp", "link",
                         self.device)
        try:
            return [{"qp": qp["lqpn"], "type": qp["type"],
                     "state": qp["state"], "dest-qp": qp.get("rqpn", 0),
                     "in-flight": 0} for qp in json.loads(text or "[]")]
        except (ValueError, KeyError, TypeError):
            raise Error(f"{self.name}'s list of QPs makes no sense") from None

    def _ask(self, *command: str) -> str:
        """A paused node says nothing, nor does one that has lost the NIC."""
        return "" if self.node.paused else self.node.run(
            command, system=True, check=False, timeout=_SECONDS).stdout

    def fault(self, **settings: object) -> None:
        """Change faults, as in `fault(drop="1%", link_down=False)`."""
        change_faults([self], settings)

    def faults(self) -> dict[str, str]:
        """Return those that are set."""
        found = {_ADDRESS_LOST: str(self._address_lost),
                 _LINK_DOWN: str(not self._carrier)}
        if self.kind == RXE_FLUSH:
            given = self.node.machine.config.properties(self.node.index,
                                                        self.rail)
            names = [name.removeprefix(FAULT_PREFIX) for name in given
                     if name.startswith(FAULT_PREFIX)]
            found |= {name: str(self.get(FAULT_PREFIX + name))
                      for name in (*names, *self._faults_at_boot)}
        return {name: self._as_typed(value) for name, value in found.items()
                if not _HARMLESS.fullmatch(f"{name}={value}")}

    def _as_typed(self, value: str) -> str:
        config = self.node.machine.config
        names = {network.mac(node, rail):
                 str(Place(node, None if rail == self.rail else rail))
                 for node in range(config.nodes)
                 for rail in range(config.rails)}
        return {"True": "on", **names}.get(value, value)

    def clear_faults(self) -> None:
        """Take back what `fault` has set."""
        if self._faults_at_boot:
            self.node.note(f"clear the faults of {self.name}")
            faults.change(self.node.monitor, self.id, self._faults_at_boot)
        self._faults_at_boot = {}
        self._set_carrier(True)
        self._set_address_lost(False)
        if self._moved_from is not None:
            self._set_address_lost(True)
            self._set_address_lost(False)

    def seed_faults(self, seed: int) -> None:
        """A seed that the user has given the faults stands."""
        name = f"{FAULT_PREFIX}seed"
        if self.kind == RXE_FLUSH:
            given = self.node.machine.config.properties(self.node.index,
                                                        self.rail)
            self._set(name, self.get(name) if name in given
                      else str(disturbances.derived_seed(seed, name)))

    def renew(self) -> None:
        """Before a seeded load: make the device forget all that it learned."""
        seed = self.node.seed
        if seed and self.kind == RXE_FLUSH:
            self._set("renew", seed.shuffles * disturbances.derived_seed(
                seed.seed, self.node.index, self.rail))

    def _set(self, name: str, value: object) -> None:
        self.node.qmp("qom-set", path=f"{DEVICES}/{self.id}", property=name,
                      value=value)

    def start_afresh(self, new_qemu: bool) -> None:
        """The guest has booted again, or gone back to a snapshot."""
        if self._moved_from is not None:
            self._note_gid(self._moved_from)
        self._address_lost, self._moved_from = False, None
        self._carrier = True
        if new_qemu:
            self._faults_at_boot = {}

    def apply(self, settings: Mapping[str, object]) -> None:
        self.node.note(f"fault {self.name}:" + ",".join(
            f"{name}={getattr(value, 'name', value)}"
            for name, value in settings.items()))
        own = {name: faults.boolean(name, value)
               for name, value in settings.items() if name == _ADDRESS_LOST
               or name == _LINK_DOWN and self.kind != RXE_FLUSH}
        rest = {name: settings[name] for name in settings if name not in own}
        if "peer" in rest:
            rest["peer"] = network.peer_mac(
                self.node.machine.config,
                str(getattr(rest["peer"], "name", rest["peer"])), self.rail)
        if rest:
            before = faults.change(self.node.monitor, self.id, rest,
                                   [_ADDRESS_LOST])
            self._faults_at_boot = before | self._faults_at_boot
        if _LINK_DOWN in own:
            self._set_carrier(not own[_LINK_DOWN])
        if _ADDRESS_LOST in own:
            self._set_address_lost(own[_ADDRESS_LOST])

    def _set_carrier(self, up: bool) -> None:
        if up != self._carrier:
            self.node.qmp("set_link", name=self.id, up=up)
            self._carrier = up

    def _set_address_lost(self, lost: bool) -> None:
        """The GID comes back at its first index every other time."""
        if lost == self._address_lost:
            return
        old = self.gid_index
        step = ("lose_address" if lost else "regain_address="
                + ("later" if self._moved_from is None else "first"))
        found = self._set_up(step)
        self._address_lost = lost
        if not lost:
            self._moved_from = old if self._moved_from is None else None
            self._note_gid(int(found))
            self._set_up("ssh")

    def _set_up(self, step: str) -> str:
        """The node's power may fail meanwhile, and its job then never ends."""
        node = self.node
        job = node.set_up([step], setup.nics(node.machine, [self.rail]))
        deadline = node.clock.now() + DEFAULT_TIMEOUT
        while (not node.clock.wait(job.status.done, 0.1)
               and node.clock.now() < deadline):
            if not node.qmp("query-status")["running"]:
                raise Error(f"{node.name} has been stopped")
        return job.wait(0).stdout

    def _note_gid(self, index: int) -> None:
        env = self.node.env
        indices = env["RXF_GIDS"].split(",")
        indices[self.rail] = str(index)
        env.update(RXF_GID=indices[0], RXF_GIDS=",".join(indices))


def change_faults(nics: Iterable[Nic], given: Mapping[str, object]) -> None:
    """Change them on those of these NICs that they are meant for."""
    settings = {name.replace("_", "-"): value for name, value in given.items()}
    nics = list(nics)
    if (_LINK_DOWN in settings
            and str(settings.get("peer", "any")).lower() != "any"):
        raise UsageError("link-down cuts a NIC off from every peer; for one, "
                         "use a partition")
    chosen = [nic for nic in nics
              if nic.kind == RXE_FLUSH or settings.keys() <= _OF_ANY_NIC]
    if not chosen:
        raise UsageError(f"{', '.join(nic.name for nic in nics)} has no "
                         "rxe-flush device")
    for nic in chosen:
        nic.node.check_is_up()
    for name, value in settings.items():
        provider.check_fault(chosen[0].node.machine.config, name, value)
    if "fatal-qp" in settings and len(chosen) > 1:
        number = faults.number("fatal-qp", settings["fatal-qp"])
        chosen = [nic for nic in chosen if number in
                  (qp["qp"] for qp in nic.qps())] or chosen
    for nic in chosen:
        nic.apply(settings)
