# SPDX-License-Identifier: GPL-2.0-or-later
"""End guests that are up."""

import argparse

from .. import arguments
from ..errors import Error
from ..progress import say
from ..session import address
from ..session.client import Client, conclude


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_name(parser)


def main(args: argparse.Namespace) -> int:
    name = args.name or address.DEFAULT
    if not address.is_up(name):
        say(f"no guests named {name} are up")
        return 0
    client = Client(name)
    try:
        reply = client.ask("down")
    except Error:
        client.wait_for_end()
        raise
    client.wait_for_end()
    return conclude(reply)
