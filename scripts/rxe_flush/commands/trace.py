# SPDX-License-Identifier: GPL-2.0-or-later
"""Print the events of a file that --trace has written."""

import argparse
import re
import signal
import subprocess
from collections.abc import Callable

from .. import arguments
from ..build import tracer
from ..errors import Error, UsageError
from ..vm.config import Place, check_range

KINDS = ("post", "packet", "effect", "pmem", "completion", "poll", "event",
         "state", "fault", "drop", "error", "note")

_MAX_LAST = 1_000_000
_MICROSECONDS = {"ns": 1e-3, "": 1, "us": 1, "\u00b5s": 1, "\u03bcs": 1,
                 "ms": 1e3, "s": 1e6}


def _each(read: Callable[[str], str]) -> Callable[[str], list[str]]:
    def values(text: str) -> list[str]:
        try:
            return [read(word) for word in arguments.names(text)]
        except UsageError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return values


def _number(word: str) -> int:
    if not re.fullmatch(r"[0-9]{1,20}|0x[0-9a-f]{1,16}", word):
        raise UsageError(f"{word!r} is not a number such as 256 or 0x100")
    return int(word, 16 if "x" in word else 10)


def _wr_id(word: str) -> str:
    """Write it as a trace does."""
    number = _number(word)
    return hex(number) if number >> 32 else str(number)


def _kind(word: str) -> str:
    if word.removesuffix("s") not in KINDS:
        raise UsageError(f"unknown kind {word!r}; choose from "
                         + ", ".join(KINDS))
    return word.removesuffix("s")


def _time(text: str) -> float:
    match = re.fullmatch(r"(\d{1,20}\.?\d{0,20}|\.\d{1,20})\s*(\D*)",
                         text.strip().lower())
    if not match or match[2] not in _MICROSECONDS:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time such as 1500.25, 1.5ms or 2s")
    return round(float(match[1]) * _MICROSECONDS[match[2]], 3)


# Each option: the arguments of an event that it looks at, and its own parts.
_FILTERS: dict[str, tuple[str, Callable[[str], str], str, str]] = {
    "node": ("node,nic", lambda word: str(Place.parse(word)), "K[.J]",
             "of these nodes or NICs"),
    "qp": ("qp,peer_qp", lambda word: hex(_number(word)), "N",
           "of these QPs, and what their peers exchange with them"),
    "wr-id": ("wr_id", _wr_id, "N",
              "of the requests with these ids, on every node"),
    "thread": ("thread", lambda word: str(_number(word)), "TID",
               "of these threads: their posts and polls"),
    "kind": ("kind", _kind, "KIND", f"of these kinds: {', '.join(KINDS)}"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=arguments.path, metavar="FILE", help="the trace")
    for name, (_, read, metavar, text) in _FILTERS.items():
        add(f"--{name}", type=_each(read), action="extend", dest=name,
            metavar=f"{metavar}[,...]", help=f"only the events {text}")
    add("--from", type=_time, dest="start", metavar="TIME",
        help="only from this time on; without a unit it is in microseconds")
    add("--to", type=_time, dest="end", metavar="TIME",
        help="only up to this time")
    add("--failure", action="store_true",
        help="only the events that a failed run shows the last of")
    add("--last", type=int, metavar="N",
        help="only the last N of the events that are chosen")


def _options(args: argparse.Namespace) -> list[str]:
    if args.last is not None:
        check_range("--last", args.last, 1, _MAX_LAST)
    given = {"from": args.start, "to": args.end, "last": args.last}
    return [*(f"--where={keys}={','.join(values)}"
              for name, (keys, *_) in _FILTERS.items()
              if (values := getattr(args, name))),
            *(f"--{name}={value}" for name, value in given.items()
              if value is not None),
            *["--failure"] * args.failure]


def main(args: argparse.Namespace) -> int:
    options = _options(args)
    with args.file.open("rb") as file:
        done = subprocess.run([tracer.program(), *options], stdin=file,
                              stderr=subprocess.PIPE, text=True)
    if done.returncode == -signal.SIGPIPE:
        raise BrokenPipeError
    if done.returncode:
        raise Error(f"{args.file}: {done.stderr.strip()}")
    return 0
