# SPDX-License-Identifier: GPL-2.0-or-later
"""Where a guest stands, for when it is taking too long."""

import collections
import textwrap
from typing import Any

from ..errors import Error
from ..progress import indent
from .config import RXE_FLUSH
from .node import Node

_SECONDS = 10
_MAX_LINES = 40
_PROCESSES = ("exec ps -N --ppid 2 -p 1,2,$$ --forest "
              "-o pid,stat,time,wchan:24,args")
_SOFT_ROCE = """
rdma resource show qp
cd "/sys/class/infiniband/$RXF_DEV/ports/1/hw_counters" &&
    grep -vx 0 --exclude=lifespan -- * | tr : = | xargs
"""


def describe(node: Node) -> str:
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
        device = _device(node)
    except Error as error:
        device = [f"cannot be read: {error}"]
    return node.report(text, device)


def _ask(node: Node, command: str) -> list[str]:
    return node.run(command, timeout=_SECONDS, cwd="/",
                    check=False).stdout.splitlines()[:_MAX_LINES]


def _device(node: Node) -> list[str]:
    if node.machine.nic != RXE_FLUSH:
        return _ask(node, _SOFT_ROCE) if "RXF_DEV" in node.env else []
    counters = " ".join(f"{name}={value}" for name, value
                        in sorted(node.get("counters").items()) if value)
    return [*qp_lines(node.get("qps")), *textwrap.wrap(counters, 75)]


def qp_lines(qps: list[dict[str, Any]]) -> list[str]:
    """Of many QPs, show those that have failed or are waiting."""
    qps = sorted(qps, key=lambda qp: ("last-error" not in qp,
                                      not qp["in-flight"], qp["qp"]))
    lines = [f"QP {qp['qp']:#x}: {qp['type']} in {qp['state']}"
             + (f", to QP {qp['dest-qp']:#x}" if qp["dest-qp"] else "")
             + (f", {qp['in-flight']} in flight" if qp["in-flight"] else "")
             + (f"; {qp['last-error']}" if "last-error" in qp else "")
             for qp in qps[:_MAX_LINES]]
    rest = collections.Counter(qp["state"] for qp in qps[_MAX_LINES:])
    return [*lines, *(f"and {count} more in {state}"
                      for state, count in rest.items())]
