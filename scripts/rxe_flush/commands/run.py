# SPDX-License-Identifier: GPL-2.0-or-later
"""Boot guests and run a command in each."""

import argparse
import dataclasses
import os
from concurrent import futures
from functools import partial

from .. import arguments, hints, streams
from ..crash import power
from ..errors import Error, UsageError
from ..progress import say
from ..vm.agent import Job
from ..vm.cluster import Cluster
from ..vm.config import Config
from ..vm.node import Node

# For the other nodes once one has failed: enough to report a silent peer.
_GRACE_SECONDS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND [ARG...]"
    arguments.add_guest_options(parser)
    parser.add_argument(
        "--timeout", type=arguments.seconds, metavar="SECONDS",
        help="give up this long after the guests start, and show where each "
        "one stood")
    parser.add_argument(
        "--power-fail", type=arguments.seed, nargs="?", const=0,
        metavar="SEED",
        help="when the command has ended everywhere, cut the power: what is "
        "not durable is lost, or with a seed, about half of it")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND",
                        help="the program and its arguments, passed exactly")


def main(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UsageError("no command to run; try: rxe-flush run -- "
                         "ibv_devinfo")
    cluster = Cluster(_config(args), args.timeout)
    try:
        with cluster:
            status = _run(cluster, command)
            if args.power_fail is not None:
                _cut_power(cluster, args.power_fail)
    except Error:
        _show_refusals(cluster)
        raise
    if status:
        _show_refusals(cluster)
    return status


def _config(args: argparse.Namespace) -> Config:
    config = dataclasses.replace(arguments.guest_config(args),
                                 log_refusals=True)
    if args.power_fail is None:
        return config
    if not config.pmem:
        raise UsageError("--power-fail needs --pmem DIR: with no persistent "
                         "memory, nothing survives to be looked at")
    return power.allow_failure(config, "--power-fail")


def _run(cluster: Cluster, command: list[str]) -> int:
    outputs: list[streams.Output] = []
    jobs = [_start(node, command, outputs) for node in cluster]
    statuses = [job.status for job in jobs]
    try:
        cluster.wait(statuses, until_failure=True)
        futures.wait(statuses, _GRACE_SECONDS)
    finally:
        for output in outputs:
            output.finish()
    cluster.check()
    failures = []
    for node, job in zip(cluster, jobs):
        if job.running:
            say(f"stopping {node.name}, whose command is still running "
                f"{_GRACE_SECONDS} s later")
        elif status := job.status.result():
            failures.append((node, status))
    if not failures:
        return 0
    node, status = failures[0]
    if hint := hints.explain(command, status, cluster.config.share,
                             node.finds):
        say(hint)
    return status


def _cut_power(cluster: Cluster, seed: int) -> None:
    for node in cluster:
        node.qmp("stop")
    for node in cluster:
        say(f"power failure: {node.name} {power.fail(node, seed)}")


def _show_refusals(cluster: Cluster) -> None:
    for node in cluster:
        if text := node.describe_refusals():
            say(text)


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


def _announce_failure(node: Node, status: "futures.Future[int]") -> None:
    if not status.exception() and status.result():
        say(f"{node.name}'s command exited with status {status.result()}")
