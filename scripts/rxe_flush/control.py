# SPDX-License-Identifier: GPL-2.0-or-later
"""The commands that disturb guests which are up, or show how they stand.

They come from the host, or from a program in one of those guests. A guest is
untrusted, so none of them names a file, or other guests.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from . import arguments
from .crash import power
from .errors import Error, UsageError
from .vm import nic, status
from .vm.config import FAULT_PREFIX, Place

if TYPE_CHECKING:
    from .vm.cluster import Cluster

_ACTIONS = ("pause", "resume", "kill", "boot")


def _fault_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "faults", nargs="+", metavar="[nodeK[.J]:]NAME=VALUE[,...]",
        help="such as drop=1%%,seed=7 or node1.0:link-down=on; drop=0 ends "
        "one")


def _fault(cluster: "Cluster", faults: list[str]) -> str:
    wanted: dict[Place | None, dict[str, object]] = {}
    for option in (it for text in faults for it in arguments.faults(text)):
        if option.place:
            cluster.config.check_place(option.place)
        wanted.setdefault(option.place, {})[
            option.name.removeprefix(FAULT_PREFIX)] = option.value
    # The setting for the fewest NICs wins.
    for place in sorted(wanted, key=lambda it: (it is not None, bool(
            it and it.rail is not None))):
        nics = [it for node in cluster for it in node.nics
                if (place.covers(node.index, it.rail) if place
                    else node.alive)]
        if not nics:
            raise UsageError("no node is running")
        nic.change_faults(nics, wanted[place])
    return ""


def _partition_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--one-way", action="store_true",
                        help="lose only the frames from a set to a later one")
    parser.add_argument("sets", nargs="+", metavar="SET",
                        help="nodes or NICs, such as node0,node1 or node2.1")


def _partition(cluster: "Cluster", sets: list[str], one_way: bool) -> str:
    cluster.partition(*sets, one_way=one_way)
    return ""


def _heal(cluster: "Cluster") -> str:
    cluster.heal()
    return ""


def _node_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", type=str.lower, choices=_ACTIONS,
                        help="what to do")
    parser.add_argument("node", type=arguments.node, metavar="K",
                        help="the node to do it to")
    parser.add_argument(
        "--power-fail", type=arguments.seed, nargs="?", const=0,
        metavar="SEED", help="with kill: lose what is not durable in pmem, "
        "or with a seed, about half of it")


def _node(cluster: "Cluster", action: str, node: int,
          power_fail: int | None) -> str:
    cluster.config.check_place(Place(node))
    guest, text = cluster[node], ""
    if node == cluster.crash_target:
        raise UsageError(f"{guest.name} is the target, whose life is "
                         "crash-test's to decide")
    if power_fail is not None:
        if action != "kill":
            raise UsageError("--power-fail goes only with kill")
        power.check_can_fail(guest)
        text = f"{guest.name} {power.fail(guest, power_fail)}\n"
    elif action == "kill":
        guest.check_is_up()
    getattr(guest, _ACTIONS[_ACTIONS.index(action)])()
    return text


def _status_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", dest="as_json",
                        help="print a list, with an object for each name")


def _status(cluster: "Cluster", as_json: bool) -> str:
    report = status.report(cluster)
    return (json.dumps([report], indent=2) if as_json
            else "\n".join(status.lines(report))) + "\n"


class Command(NamedTuple):
    perform: Callable[..., str]
    add_arguments: Callable[[argparse.ArgumentParser], None] = lambda _: None


COMMANDS = {"fault": Command(_fault, _fault_arguments),
            "partition": Command(_partition, _partition_arguments),
            "heal": Command(_heal),
            "node": Command(_node, _node_arguments),
            "status": Command(_status, _status_arguments)}


def values(args: argparse.Namespace) -> dict[str, Any]:
    """Return what a command's own arguments have been parsed to."""
    return {name: value for name, value in vars(args).items()
            if name not in ("name", "main", "parser", "given")}


def perform(cluster: "Cluster", name: str, given: dict[str, Any]) -> str:
    """Return what it prints."""
    with cluster.changing:
        return COMMANDS[name].perform(cluster, **given)


class _Help(Exception):
    pass


class _GuestsParser(arguments.Parser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage().rstrip()}")

    def print_help(self, file: object = None) -> NoReturn:
        raise _Help(self.format_help())


def answer(cluster: "Cluster", argv: Sequence[str]) -> tuple[int, str]:
    """Return the status of a guest's command, and what it prints."""
    name, *rest = argv or [""]
    try:
        if name not in COMMANDS:
            raise UsageError("in a guest, the commands are "
                             + ", ".join(COMMANDS))
        parser = _GuestsParser(prog=f"rxe-flush {name}")
        COMMANDS[name].add_arguments(parser)
        return 0, perform(cluster, name, values(parser.parse_args(rest)))
    except _Help as text:
        return 0, str(text)
    except Error as error:
        return error.status, f"rxe-flush: {error}\n"
