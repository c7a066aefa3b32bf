# SPDX-License-Identifier: GPL-2.0-or-later
"""What `status` reports, as JSON's values and as text."""

from typing import TYPE_CHECKING, Any

from ..progress import indent
from ..sanitize import findings
from . import standing
from .node import Node, add_up

if TYPE_CHECKING:
    from .cluster import Cluster


def report(cluster: "Cluster") -> dict[str, Any]:
    return {"nodes": [_of_node(node) for node in cluster],
            "partitions": list(cluster.partitions.made),
            "findings": findings.as_json(cluster.findings.all())}


def _of_node(node: Node) -> dict[str, Any]:
    facts = {"name": node.name, "nic": node.machine.nic,
             "address": node.address, "running": node.alive,
             "paused": node.paused}
    if not node.alive:
        return facts
    jobs = [job.title.partition(": ")[2] for job in node.agent.jobs]
    nics = [standing.of_nic(nic) for nic in node.nics]
    return {**facts, "device": node.device, "jobs": jobs, "nics": nics,
            "qps": [qp for nic in nics for qp in nic["qps"]],
            "counters": add_up(nic["counters"] for nic in nics)}


def lines(report: dict[str, Any]) -> list[str]:
    text = []
    for node in report["nodes"]:
        text.append(f"  {node['name']}: {node['nic']}, {node['address']}, "
                    + ("stopped" if not node["running"]
                       else "paused" if node["paused"] else "running"))
        if node["running"]:
            text.append(indent([*(f"runs {job}" for job in node["jobs"]),
                                *standing.nic_lines(node["nics"])]))
    text += [f"  partition {words}" for words in report["partitions"]]
    text += [f"  sanitizer: {it['rule']} on {it['node']}: {it['message']}"
             for it in report["findings"] if not it["suppressed"]]
    return text
