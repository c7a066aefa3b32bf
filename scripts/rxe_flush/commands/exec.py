# SPDX-License-Identifier: GPL-2.0-or-later
"""Run a command in a guest that is up."""

import argparse

from .. import arguments
from ..session.client import Client


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_name(parser)
    parser.add_argument("--node", type=arguments.node, default=0, metavar="K",
                        help="the node to run it on (default: 0)")
    arguments.add_env(parser)
    arguments.add_command(parser)


def main(args: argparse.Namespace) -> int:
    command = arguments.command(args)
    return Client(args.name).execute(args.node, command, dict(args.env),
                                     args.tty)
