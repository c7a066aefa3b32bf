# SPDX-License-Identifier: GPL-2.0-or-later
"""The host's side of the commands that control.py has."""

import argparse
from collections.abc import Callable

from .. import arguments, control
from ..session.client import Client


def controlling(name: str) -> tuple[Callable[[argparse.ArgumentParser], None],
                                    Callable[[argparse.Namespace], int]]:
    """Return a command's `add_arguments` and `main`."""
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        arguments.add_name(parser)
        control.COMMANDS[name].add_arguments(parser)

    def main(args: argparse.Namespace) -> int:
        print(Client(args.name).ask("control", name=name,
                                    given=control.values(args)), end="")
        return 0

    return add_arguments, main
