# SPDX-License-Identifier: GPL-2.0-or-later
"""Change the faults of guests that are up."""

import argparse

from .. import arguments
from ..session.client import Client
from ..vm.config import FAULT_PREFIX


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_name(parser)
    parser.add_argument(
        "faults", type=arguments.faults, nargs="+",
        metavar="[nodeK:]NAME=VALUE[,...]",
        help="such as drop=1%%,seed=7 or node1:link-down=on; drop=0 ends one")


def main(args: argparse.Namespace) -> int:
    Client(args.name).ask("fault", settings=[
        (option.node, option.name.removeprefix(FAULT_PREFIX), option.value)
        for options in args.faults for option in options])
    return 0
