# SPDX-License-Identifier: GPL-2.0-or-later
"""Open a shell in a guest that is up, or else in new guests."""

import argparse
import os

from .. import arguments, streams
from ..errors import UsageError
from ..progress import say
from ..session import address
from ..session.client import Client
from ..vm.cluster import Cluster
from ..vm.config import Config, check_range

# Not a login shell in the user's root, whose profile would reset PATH.
_SHELL = ["sh", "-c", "command -v bash > /dev/null && exec bash; exec sh"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = ("With an option that describes guests, it always boots "
                     "new ones.")
    arguments.add_name(parser, "join these guests (default: default, if they "
                       "are up)")
    arguments.add_guest_options(parser)
    parser.add_argument("--node", type=arguments.node, default=0, metavar="K",
                        help="the node to open the shell in (default: 0)")


def main(args: argparse.Namespace) -> int:
    config = arguments.guest_config(args)
    described = (args.nic or args.share or args.package or args.device_option
                 or vars(args).get("given", {}).keys() - {"name", "node"})
    if args.name and described:
        raise UsageError("--name joins guests that are up, so options that "
                         "describe guests belong to `up`")
    if args.name or not described and address.is_up(address.DEFAULT):
        return Client(args.name).execute(args.node, _SHELL, dict(args.env),
                                         os.isatty(0))
    check_range("--node", args.node, 0, config.nodes - 1)
    return _boot(config, args.node)


def _boot(config: Config, index: int) -> int:
    interactive = os.isatty(0)
    with Cluster(config) as cluster:
        node = cluster[index]
        if interactive:
            say(f"this is {node.name}, with RDMA device {node.device}; "
                "`exit` stops the guests")
        job = node.start(
            _SHELL if config.root else ["bash", "--login"],
            keep_input_open=True,
            env=streams.terminal_env() | dict(config.env),
            stdout=streams.Output(1), stderr=streams.Output(2),
            terminal=streams.terminal_size() if interactive else (0, 0))
        with streams.input_to(job, interactive):
            cluster.wait([job.status])
        cluster.check()
        verdict = cluster.findings.conclude()
    return job.status.result() or verdict
