# SPDX-License-Identifier: GPL-2.0-or-later
"""Boot guests that stay up, for exec, shell, fault and status."""

import argparse

from .. import arguments
from ..session.background import Background
from ..session.server import Server
from ..vm.cluster import Cluster


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_name(parser, "a name for these guests (default: default)")
    arguments.add_guest_options(parser)
    parser.add_argument("--timeout", type=arguments.seconds, metavar="SECONDS",
                        help="give up if they take longer to boot")


def main(args: argparse.Namespace) -> int:
    cluster = Cluster(arguments.guest_config(args), args.timeout)
    background = Background()
    server = Server(args.name, cluster)
    with cluster:
        server.start()
        background.stay(server, 0)
