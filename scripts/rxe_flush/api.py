# SPDX-License-Identifier: GPL-2.0-or-later
"""The public interface for Python. docs/python.md describes it.

    with api.cluster(nodes=2, root="/") as (server, client):
        job = server.serve("rping -s -C 1")
        client.run("rping -c -a node0 -C 1")
        job.wait()
"""

import argparse
import os
from collections.abc import Mapping, Sequence
from typing import NoReturn

from . import arguments
from .crash import power
from .crash.power import Loss
from .errors import Error, GuestError, Timeout, UsageError
from .vm.agent import CommandFailed, Job, Result
from .vm.cluster import Cluster
from .vm.nic import Nic
from .vm.node import Node

__all__ = ["Cluster", "CommandFailed", "Error", "GuestError", "Job", "Loss",
           "Nic", "Node", "Result", "Timeout", "UsageError", "cluster",
           "power_cycle"]

_Path = str | os.PathLike[str]


class _Parser(arguments.Parser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def cluster(nodes: int | None = None, *, rails: int | None = None,
            root: _Path | None = None,
            share: _Path | Sequence[_Path] = (), pmem: _Path | None = None,
            env: Mapping[str, str] | None = None, trace: _Path | None = None,
            seed: int | None = None,
            options: Sequence[str] = ()) -> Cluster:
    """Build what these guests need. They run inside a `with` block.

    The arguments are those of `rxe-flush up`, and `options` has any others.
    """
    shares = [share] if isinstance(share, (str, os.PathLike)) else share
    given = [("nodes", nodes), ("rails", rails), ("root", root),
             ("pmem", pmem), ("trace", trace), ("seed", seed),
             *(("share", folder) for folder in shares),
             *(("env", f"{k}={v}") for k, v in (env or {}).items())]
    parser = _Parser(add_help=False)
    arguments.add_guest_options(parser)
    args: argparse.Namespace = parser.parse_args(
        [*(f"--{name}={value}" for name, value in given if value is not None),
         *options])
    config = arguments.guest_config(args)
    if config.pmem and config.accel != "kvm":
        config = power.allow_failure(config, "pmem")
    return Cluster(config)


def power_cycle(guests: Cluster, node: Node, seed: int = 0) -> Loss:
    """Cut a node's power, boot it again, and return what its pmem lost."""
    power.check_can_fail(node)
    loss = power.fail(node, seed)
    guests.check()
    node.kill()
    node.boot()
    return loss
