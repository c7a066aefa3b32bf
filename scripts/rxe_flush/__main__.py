# SPDX-License-Identifier: GPL-2.0-or-later
"""The command line: choosing a command, and reporting how it ended."""

import argparse
import signal
import sys

from .commands import (bench, build, clean, crash_test, demo, run, shell,
                       simulate, test)
from .errors import Error
from .progress import say

_COMMANDS = {"demo": demo, "run": run, "shell": shell,
             "crash-test": crash_test, "build": build, "test": test,
             "bench": bench, "simulate": simulate, "clean": clean}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rxe-flush", allow_abbrev=False,
        description="Build and run guests that have an emulated RDMA NIC.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = str(module.__doc__).splitlines()[0]
        command = commands.add_parser(name, help=summary, description=summary,
                                      allow_abbrev=False)
        command.set_defaults(main=module.main)
        module.add_arguments(command)
    return parser


def _unwind(number: int, frame: object) -> None:
    raise KeyboardInterrupt(number)


def main() -> int:
    args = _parser().parse_args(sys.argv[1:] or ["--help"])
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _unwind)
    try:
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


if __name__ == "__main__":
    sys.exit(main())
