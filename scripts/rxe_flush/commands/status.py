# SPDX-License-Identifier: GPL-2.0-or-later
"""Show the nodes, QPs and counters of guests that are up."""

import argparse
import json
from typing import Any

from .. import arguments, control
from ..progress import say
from ..session import address
from ..session.client import Client
from ..vm import status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_name(parser, "which guests (default: all of yours)")
    control.COMMANDS["status"].add_arguments(parser)


def main(args: argparse.Namespace) -> int:
    reports = [Client(name).ask("status")
               for name in ([args.name] if args.name else address.names())]
    if args.as_json:
        print(json.dumps(reports, indent=2))
    elif reports:
        print("\n".join(map(_format, reports)))
    else:
        say("no guests are up")
    return 0


def _format(report: dict[str, Any]) -> str:
    return "\n".join([f"{report['name']}: process {report['pid']}, logs in "
                      f"{report['logs']}", *status.lines(report)])
