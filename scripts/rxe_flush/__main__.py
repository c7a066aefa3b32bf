# SPDX-License-Identifier: GPL-2.0-or-later
"""The command line: choosing a command, and reporting how it ended."""

import argparse
import signal
import sys

from . import VERSION, arguments
from .commands import (bench, build, clean, crash_test, demo, doctor, fuzz,
                       package, qemu, run, shell, simulate, soak, test)
from .errors import Error, UsageError
from .paths import PACKAGED
from .progress import say

_COMMANDS = {"demo": demo, "run": run, "shell": shell,
             "crash-test": crash_test, "qemu": qemu, "doctor": doctor,
             "build": build, "clean": clean}
_CHECKOUT_COMMANDS = {"test": test, "bench": bench, "simulate": simulate,
                      "fuzz": fuzz, "soak": soak, "package": package}


def make_parser() -> argparse.ArgumentParser:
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
    for name, module in (_COMMANDS | _CHECKOUT_COMMANDS).items():
        summary = str(module.__doc__).splitlines()[0]
        if PACKAGED and name in _CHECKOUT_COMMANDS:
            summary += " Needs a checkout."
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(main=module.main, parser=command)
        module.add_arguments(command)
    return parser


def _parse(argv: list[str]) -> argparse.Namespace:
    if argv in ([], ["qemu"]):
        argv = [*argv, "--help"]
    # argparse would take QEMU's options, such as -hda, for ours.
    if argv[0] == "qemu" and argv[1:] != ["--help"]:
        return argparse.Namespace(main=qemu.main, arguments=argv[1:])
    if argv[0] in _CHECKOUT_COMMANDS and "--help" not in argv:
        _need_checkout(argv[0])
    args, rest = make_parser().parse_known_args(argv)
    if rest and args.main is run.main:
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


def _unwind(number: int, frame: object) -> None:
    raise KeyboardInterrupt(number)


def main() -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _unwind)
    try:
        args = _parse(sys.argv[1:])
        return int(args.main(args))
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
