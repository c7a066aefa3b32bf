# SPDX-License-Identifier: GPL-2.0-or-later
"""Where a guest stands, for when it is taking too long."""

import collections
import textwrap
from typing import Any

from ..errors import Error
from ..progress import indent
from .nic import Nic
from .node import Node

_SECONDS = 10
_MAX_LINES = 40
_PROCESSES = ("exec ps -N --ppid 2 -p 1,2,$$ --forest "
              "-o pid,stat,time,wchan:24,args")
_NO_TIMEOUT = ("its timeout is 0, so if a packet or its acknowledgement is "
               "lost, it waits for ever")


def describe(node: Node) -> str:
    if node.paused:
        return node.report("is paused")
    text = f"is {node.stage}"
    if not (node.alive and node.agent.ready.done()):
        return node.report(text)
    if node.stage == "running" and not node.agent.jobs:
        text = "is running nothing, as its command has ended"
    try:
        if len(processes := _ask(node, _PROCESSES)) > 1:  # the heading
            text += f":\n{indent(processes)}"
    except Error:
        text += ", and does not answer"
    try:
        device = (nic_lines([of_nic(nic) for nic in node.nics])
                  if "RXF_DEV" in node.env else [])
    except Error as error:
        device = [f"cannot be read: {error}"]
    return node.report(text, device)


def _ask(node: Node, command: str) -> list[str]:
    return node.run(command, timeout=_SECONDS, system=True,
                    check=False).stdout.splitlines()[:_MAX_LINES]


def of_nic(nic: Nic) -> dict[str, Any]:
    return {"name": nic.name, "nic": nic.kind, "address": nic.address,
            "device": nic.device, "faults": nic.faults(), "qps": nic.qps(),
            "counters": nic.counters()}


def nic_lines(nics: list[dict[str, Any]]) -> list[str]:
    lines = []
    for nic in nics:
        own = device_lines(nic["qps"], nic["counters"])
        if faults := ",".join(map("=".join, nic["faults"].items())):
            own.insert(0, f"fault {faults}")
        if len(nics) > 1:
            own = [f"{nic['name']}: {nic['device']}, {nic['address']}",
                   *(f"  {line}" for line in own)]
        lines += own
    return lines


def device_lines(qps: list[dict[str, Any]],
                 counters: dict[str, int]) -> list[str]:
    text = " ".join(f"{name}={value}"
                    for name, value in sorted(counters.items()) if value)
    return [*qp_lines(qps), *textwrap.wrap(text, 75)]


def qp_lines(qps: list[dict[str, Any]]) -> list[str]:
    """Of many QPs, show those that have failed or are waiting."""
    qps = sorted(qps, key=lambda qp: ("last-error" not in qp,
                                      not _waits_for_ever(qp),
                                      not qp["in-flight"], qp["qp"]))
    lines = [f"QP {qp['qp']:#x}: {qp['type']} in {qp['state']}"
             + (f", to QP {qp['dest-qp']:#x}" if qp["dest-qp"] else "")
             + (f", {qp['in-flight']} in flight" if qp["in-flight"] else "")
             + (f"; {qp['last-error']}" if "last-error" in qp else "")
             + (f"; {_NO_TIMEOUT}" if _waits_for_ever(qp) else "")
             for qp in qps[:_MAX_LINES]]
    rest = collections.Counter(qp["state"] for qp in qps[_MAX_LINES:])
    return [*lines, *(f"and {count} more in {state}"
                      for state, count in rest.items())]


def _waits_for_ever(qp: dict[str, Any]) -> bool:
    """After an RNR NAK it does send again, on another timer."""
    return (qp["type"] in ("RC", "XRC_SEND") and qp["state"] in ("RTS", "SQD")
            and qp.get("timeout") == 0 and not qp["rnr-wait"]
            and qp["unacked-psn"] != qp["send-psn"])
