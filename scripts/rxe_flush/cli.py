# SPDX-License-Identifier: GPL-2.0-or-later
"""The command line: choosing a command, and reporting how it ended."""

import argparse
import importlib
import io
import signal
import sys
from collections.abc import Callable, Mapping
from types import ModuleType

from . import VERSION, arguments, disk
from .errors import Error, UsageError
from .paths import PACKAGED
from .progress import say

Loader = Callable[[str], ModuleType]

_COMMANDS = ("demo", "run", "up", "exec", "shell", "fault", "partition",
             "heal", "node", "status", "down", "crash-test", "explore",
             "trace", "qemu", "doctor", "build", "clean", "package")
# Contributors' commands, which the entry point loads only to run one.
TOOLS = {
    "test": "Run the project's tests.",
    "bench":
        "Measure the device beside Soft-RoCE, and beside this host's limits.",
    "simulate":
        "Run the engine in its deterministic simulator, with no guest.",
    "fuzz":
        "Fuzz the engine's parsers, or replay an input that made one fail.",
    "soak": "Run traffic, faults and connection churn, and check that "
            "nothing leaks.",
}
_NEED_CHECKOUT = ("package", *TOOLS)


def _load(name: str) -> ModuleType:
    return importlib.import_module(f".commands.{name.replace('-', '_')}",
                                   __package__)


def make_parser(tools: Mapping[str, ModuleType],
                only: str | None = None) -> argparse.ArgumentParser:
    """With `only`, it knows one command, and so is made faster."""
    parser = arguments.Parser(
        prog="rxe-flush",
        description="Build and run guests that have an emulated RDMA NIC.",
        epilog="`rxe-flush COMMAND --help` describes a command. "
        "RXE_FLUSH_CACHE names the folder that builds are kept in (default: "
        "~/.cache/rxe-flush), and RXE_FLUSH_MIRROR the Debian mirror "
        "(default: the host's).")
    parser.add_argument("--version", action="version",
                        version=f"%(prog)s {VERSION}")
    commands = parser.add_subparsers(title="commands", required=True,
                                     metavar="COMMAND")
    names = [only] if only else [*_COMMANDS, *TOOLS]
    modules = {name: _load(name) for name in names if name in _COMMANDS}
    modules |= tools
    for name in names:
        summary = TOOLS.get(name) or str(modules[name].__doc__).splitlines()[0]
        if PACKAGED and name in _NEED_CHECKOUT:
            summary += " Needs a checkout."
        command = commands.add_parser(name, help=summary, description=summary)
        if module := modules.get(name):
            command.set_defaults(main=module.main, parser=command)
            module.add_arguments(command)
    return parser


def _parse(argv: list[str], load_tool: Loader) -> argparse.Namespace:
    if argv in ([], ["qemu"]):
        argv = [*argv, "--help"]
    name = argv[0]
    # argparse would take QEMU's options, such as -hda, for ours.
    if name == "qemu" and argv[1:] != ["--help"]:
        return argparse.Namespace(main=_load(name).main, arguments=argv[1:])
    if name in _NEED_CHECKOUT and "--help" not in argv:
        _need_checkout(name)
    tools = {name: load_tool(name)} if name in TOOLS and not PACKAGED else {}
    parser = make_parser(tools, name if name in _COMMANDS else None)
    args, rest = parser.parse_known_args(argv)
    if "main" not in args:
        raise UsageError(f"the command must come first, not {name}")
    if rest and name in ("run", "exec", "explore"):
        args.parser.error(f"unrecognized arguments: {' '.join(rest)}")
    elif rest:
        # Options may stand between words, as in `test lint --kernel K FILTER`.
        args = args.parser.parse_intermixed_args(argv[1:])
    if getattr(args, "qemu_src", None):
        _need_checkout("--qemu-src")
    return args


def _need_checkout(what: str) -> None:
    if PACKAGED:
        raise UsageError(f"{what} needs a checkout of rxe-flush's source; run "
                         "it there with ./rxe-flush")


def _run(args: argparse.Namespace) -> int:
    try:
        status = int(args.main(args))
        print(end="", flush=True)
    except OSError as error:
        if not error.filename:
            sys.stdout = io.StringIO()  # or Python tries again as it exits
            disk.check(disk.of_descriptor(1))
        raise
    return status


def _unwind(number: int, frame: object) -> None:
    raise KeyboardInterrupt(number)


def main(load_tool: Loader) -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # `down` needs SIGTERM, and nohup needs SIGHUP left alone.
        if (number == signal.SIGTERM
                or signal.getsignal(number) != signal.SIG_IGN):
            signal.signal(number, _unwind)
    try:
        args = _parse(sys.argv[1:], load_tool)
        return _run(args)
    except Error as error:
        say(str(error))
        return error.status
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        say(f"{where}{error.strerror or error}")
        return Error.status
    except KeyboardInterrupt as interrupt:
        say("interrupted")
        return 128 + int(interrupt.args[0])
