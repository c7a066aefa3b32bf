# SPDX-License-Identifier: GPL-2.0-or-later
"""Show the nodes, QPs and counters of guests that are up."""

import argparse
import json
from typing import Any

from .. import arguments
from ..progress import indent, say
from ..session import address
from ..session.client import Client
from ..vm import standing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_name(parser, "which guests (default: all of yours)")
    parser.add_argument("--json", action="store_true",
                        help="print a list, with an object for each name")


def main(args: argparse.Namespace) -> int:
    reports = [Client(name).ask("status")
               for name in ([args.name] if args.name else address.names())]
    if args.json:
        print(json.dumps(reports, indent=2))
    elif reports:
        print("\n".join(map(_format, reports)))
    else:
        say("no guests are up")
    return 0


def _format(report: dict[str, Any]) -> str:
    lines = [f"{report['name']}: process {report['pid']}, logs in "
             f"{report['logs']}"]
    for node in report["nodes"]:
        lines.append(f"  {node['name']}: {node['nic']}, {node['address']}, "
                     + ("running" if node["running"] else "stopped"))
        if node["running"]:
            lines.append(indent([
                *(f"runs {job}" for job in node["jobs"]),
                *standing.device_lines(node["qps"], node["counters"])]))
    lines += [f"  sanitizer: {it['rule']} on {it['node']}: {it['message']}"
              for it in report["findings"] if not it["suppressed"]]
    return "\n".join(lines)
