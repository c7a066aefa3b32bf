# SPDX-License-Identifier: GPL-2.0-or-later
"""Boot guests and open a shell in one of them."""

import argparse
import contextlib
import os
import signal
import termios
import tty
from collections.abc import Iterator

from .. import arguments, streams
from ..progress import say
from ..vm.cluster import Cluster
from ..vm.config import check_range


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_guest_options(parser)
    parser.add_argument("--node", type=int, default=0, metavar="K",
                        help="the node to open the shell in (default: 0)")


def main(args: argparse.Namespace) -> int:
    config = arguments.guest_config(args)
    check_range("--node", args.node, 0, config.nodes - 1)
    interactive = os.isatty(0)
    with Cluster(config) as cluster:
        node = cluster[args.node]
        if interactive:
            say(f"this is {node.name}, with RDMA device {node.device}; "
                "`exit` stops the guests")
        job = node.start(
            ["bash", "--login"], keep_input_open=True,
            env={"TERM": os.environ.get("TERM", "dumb")},
            stdout=streams.Output(1), stderr=streams.Output(2),
            terminal=_terminal_size() if interactive else (0, 0))
        if interactive:
            signal.signal(signal.SIGWINCH,
                          lambda *_: job.resize(*_terminal_size()))
        with _raw_terminal() if interactive else contextlib.nullcontext():
            streams.forward_input(job)
            cluster.wait([job.status])
        cluster.check()
    return job.status.result()


def _terminal_size() -> tuple[int, int]:
    size = os.get_terminal_size(0)
    return size.lines or 24, size.columns or 80


@contextlib.contextmanager
def _raw_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, saved)
