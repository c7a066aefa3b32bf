# SPDX-License-Identifier: GPL-2.0-or-later
"""`rxe-flush fuzz`."""

import argparse
import contextlib
import math
from pathlib import Path

from rxe_flush import arguments, cache
from rxe_flush.errors import Error, UsageError
from rxe_flush.progress import say

from ..testing import fuzz
from ..testing.report import Report

_MAX_DAYS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "targets", nargs="*", type=str.lower, metavar="TARGET",
        help=f"{', '.join(fuzz.TARGETS)} (default: all, at the same time)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--time", type=arguments.seconds, default="15m", metavar="TIME",
        help="how long to fuzz (default: 15m)")
    mode.add_argument(
        "--replay", type=arguments.path, metavar="FILE",
        help="run one saved input on one target, and show the engine's log")


def _replay(targets: list[str], file: Path) -> int:
    if len(targets) != 1:
        raise UsageError("--replay takes one target, which is the first word "
                         "of a finding's name")
    if not file.is_file():
        raise UsageError(f"{file} is not a file")
    with fuzz.program() as fuzzer:
        return 0 if fuzz.replay(fuzzer, targets[0], file) else 1


def _explore(targets: list[str], seconds: int) -> int:
    if seconds > _MAX_DAYS * 24 * 3600:
        raise UsageError(f"--time can be at most {_MAX_DAYS} days")
    seed = fuzz.seed()
    corpora = cache.area("fuzz") / "corpus"
    with fuzz.program() as fuzzer, contextlib.ExitStack() as stack:
        say(f"fuzzing for {seconds} s with seed {seed}; the corpus is kept in "
            f"{corpora}")
        report = Report([])
        runs = [stack.enter_context(fuzz.started(
            fuzzer, target, corpora / target,
            [f"-seed={seed}", f"-max_total_time={seconds}"]))
            for target in targets]
        for run in runs:
            try:
                report.passed(f"{run.target}: {run.result()}")
            except Error as error:
                report.failed(run.target, str(error))
    return report.finish()


def main(args: argparse.Namespace) -> int:
    targets = list(dict.fromkeys(args.targets or fuzz.TARGETS))
    for target in targets:
        if target not in fuzz.TARGETS:
            raise UsageError(f"there is no target {target!r}; the targets are "
                             f"{', '.join(fuzz.TARGETS)}")
    if args.replay:
        return _replay(targets, args.replay)
    return _explore(targets, math.ceil(args.time))
