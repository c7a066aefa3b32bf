# SPDX-License-Identifier: GPL-2.0-or-later
"""Boot guests and run a command in each."""

import argparse
import contextlib
import dataclasses
import signal
from collections.abc import Callable
from concurrent import futures
from functools import partial

from .. import arguments, hints, streams
from ..crash import power
from ..errors import Error, UsageError
from ..progress import say
from ..session.background import Background
from ..session.server import Server
from ..vm import illegal
from ..vm.agent import Job
from ..vm.cluster import Cluster
from ..vm.config import Config
from ..vm.node import Node

# For the other nodes once one has failed: enough to report a silent peer.
_GRACE_SECONDS = 5
_GRACE_CPU_SECONDS = 0.2  # in a seeded run, where only those take long


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_guest_options(parser)
    arguments.add_run_options(parser, "the command")
    parser.add_argument(
        "--timeout", type=arguments.seconds, metavar="SECONDS",
        help="give up this long after the guests start, and show where each "
        "one stood")
    parser.add_argument(
        "--power-fail", type=arguments.seed, nargs="?", const=0,
        metavar="SEED",
        help="when the command has ended everywhere, cut the power: what is "
        "not durable is lost, or with a seed, about half of it")
    arguments.add_command(parser)


def main(args: argparse.Namespace) -> int:
    return run(args, config_of(args))


def run(args: argparse.Namespace, config: Config,
        decided: Callable[[Cluster], None] = lambda cluster: None) -> int:
    """`decided` is called at the first failure, or else at the end."""
    command, indices = arguments.command(args), _chosen(args, config)
    cluster = Cluster(config, args.timeout)
    background = Background() if args.keep else None
    server = Server(args.name, cluster) if args.name or args.keep else None
    try:
        with cluster:
            if server:
                server.start()
            try:
                status = _run(cluster, [cluster[k] for k in indices], command,
                              args.tty, args.keep, decided)
            except Error as error:
                cluster.findings.conclude()
                _show_last_events(cluster)
                if not args.keep:
                    raise
                say(str(error))
                status = error.status
            else:
                verdict = cluster.findings.conclude()
                status = status or verdict
                if status:
                    _show_last_events(cluster)
            if status and server and background:
                _show_refusals(cluster)
                background.stay(server, status)
            if args.power_fail is not None:
                _cut_power(cluster, args.power_fail)
    except Error:
        _show_refusals(cluster)
        raise
    if status:
        _show_refusals(cluster)
    return status


def _chosen(args: argparse.Namespace, config: Config) -> list[int]:
    indices = arguments.chosen_nodes(args, config)
    if args.tty and len(indices) > 1:
        raise UsageError("--tty is for one node; choose it with --on")
    return indices


def config_of(args: argparse.Namespace) -> Config:
    config = dataclasses.replace(arguments.guest_config(args),
                                 log_refusals=True)
    if args.power_fail is None:
        return config
    if not config.pmem:
        raise UsageError("--power-fail needs --pmem DIR: with no persistent "
                         "memory, nothing survives to be looked at")
    return power.allow_failure(config, "--power-fail")


def _run(cluster: Cluster, nodes: list[Node], command: list[str],
         on_terminal: bool, keep: bool,
         decided: Callable[[Cluster], None]) -> int:
    with contextlib.ExitStack() as joined:
        jobs = ([_start_alone(nodes[0], command, on_terminal, joined)]
                if len(nodes) == 1
                else [_start(node, command, joined) for node in nodes])
        statuses = [job.unless_killed() for job in jobs]
        try:
            cluster.wait(statuses, until_failure=True,
                         meanwhile=cluster.findings.show_new)
        except Error:
            decided(cluster)
            _conclude_seeded(cluster, nodes, command)
            raise
        decided(cluster)
        grace = _await_others(cluster, jobs)
        _conclude_seeded(cluster, nodes, command)
    cluster.check()
    failures = []
    if all(it.done() and it.result() is None for it in statuses):
        say("the command was killed with its node")
        return 128 + signal.SIGKILL
    for node, job, ended in zip(nodes, jobs, statuses):
        if job.running:
            say(f"{'leaving' if keep else 'stopping'} {node.name}, whose "
                f"command is still running {grace:.2g} s later")
        elif status := ended.result():
            failures.append((node, status))
    if not failures:
        _note_silence(cluster)
        return 0
    node, status = failures[0]
    config = cluster.config
    if hint := (hints.explain_in_root(command, status, config.root,
                                      config.workdir, node.finds)
                if config.root and config.workdir
                else hints.explain(command, status, config.share, node.finds)):
        say(hint)
    if cluster.accel == "tcg" and (cause := illegal.explain(
            status, *(it.console.path for it in cluster))):
        say(cause)
    return status


def _conclude_seeded(cluster: Cluster, nodes: list[Node],
                     command: list[str]) -> None:
    if cluster.runs:
        cluster.runs.conclude(command, [node.index for node in nodes])


def _await_others(cluster: Cluster, jobs: list[Job]) -> float:
    """Return how long they were given."""
    clock = cluster.clock
    start, limit = clock.now(), clock.cpu_seconds() + _GRACE_CPU_SECONDS
    clock.wait(lambda: not any(job.running for job in jobs)
               or clock.cpu_seconds() > limit, _GRACE_SECONDS)
    return min(clock.now() - start, _GRACE_SECONDS)


def _note_silence(cluster: Cluster) -> None:
    """Middleware such as Open MPI falls back to TCP, and says nothing."""
    # The command may have removed a device, which does not make it fail.
    with contextlib.suppress(Error):
        if cluster.config.nodes > 1 and not any(
                counters.get("tx_packets") or counters.get("sent_pkts")
                for counters in (node.counters() for node in cluster)):
            say("no RoCE frame was sent, so the command did not use RDMA")


def _cut_power(cluster: Cluster, seed: int) -> None:
    nodes = [node for node in cluster if node.alive]
    for node in nodes:
        node.qmp("stop")
    for node in nodes:
        say(f"power failure: {node.name} {power.fail(node, seed)}")


def _show_last_events(cluster: Cluster) -> None:
    if text := cluster.last_events():
        say(text)


def _show_refusals(cluster: Cluster) -> None:
    for node in cluster:
        if text := node.describe_refusals():
            say(text)


def _start_alone(node: Node, command: list[str], on_terminal: bool,
                 joined: contextlib.ExitStack) -> Job:
    env = streams.terminal_env() if on_terminal else {}
    job = node.start(
        command, stdout=streams.Output(1), stderr=streams.Output(2),
        env=env | dict(node.machine.config.env), keep_input_open=True,
        terminal=streams.terminal_size() if on_terminal else (0, 0))
    joined.enter_context(streams.input_to(job, on_terminal))
    return job


def _start(node: Node, command: list[str],
           joined: contextlib.ExitStack) -> Job:
    stdout, stderr = (streams.Output(fd, f"[{node.name}] ") for fd in (1, 2))
    joined.callback(stderr.finish)
    joined.callback(stdout.finish)
    job = node.start(command, stdout=stdout, stderr=stderr)
    job.status.add_done_callback(partial(_announce_failure, node))
    return job


def _announce_failure(node: Node, status: "futures.Future[int]") -> None:
    if not status.exception() and status.result():
        say(f"{node.name}'s command exited with status {status.result()}")
