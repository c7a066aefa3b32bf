# SPDX-License-Identifier: GPL-2.0-or-later
"""Boot guests and run a command in each."""

import argparse
import os
from concurrent.futures import Future
from functools import partial

from .. import arguments, streams
from ..errors import UsageError
from ..progress import say
from ..vm.agent import Job
from ..vm.cluster import Cluster
from ..vm.node import Node


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND [ARG...]"
    arguments.add_guest_options(parser)
    parser.add_argument(
        "--timeout", type=arguments.seconds, metavar="SECONDS",
        help="give up this long after the guests start, and show where each "
        "one stood")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND",
                        help="the program and its arguments, passed exactly")


def main(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UsageError("no command to run; try: rxe-flush run -- "
                         "ibv_devinfo")
    with Cluster(arguments.guest_config(args), args.timeout) as cluster:
        outputs: list[streams.Output] = []
        jobs = [_start(node, command, outputs) for node in cluster]
        try:
            cluster.wait([job.status for job in jobs])
        finally:
            for output in outputs:
                output.finish()
        cluster.check()
    return next(filter(None, (job.status.result() for job in jobs)), 0)


def _start(node: Node, command: list[str],
           outputs: list[streams.Output]) -> Job:
    alone = node.machine.config.nodes == 1
    prefix = "" if alone else f"[{node.name}] "
    stdout, stderr = streams.Output(1, prefix), streams.Output(2, prefix)
    outputs += [stdout, stderr]
    piped = alone and not os.isatty(0)
    job = node.start(command, stdout=stdout, stderr=stderr,
                     keep_input_open=piped)
    if piped:
        streams.forward_input(job)
    if not alone:
        job.status.add_done_callback(partial(_announce_failure, node))
    return job


def _announce_failure(node: Node, status: "Future[int]") -> None:
    """Say so at once, as the other nodes may now wait for ever."""
    if not status.exception() and status.result():
        say(f"{node.name}'s command exited with status {status.result()}")
