# SPDX-License-Identifier: GPL-2.0-or-later
"""Cut the power at many points of a workload, and check what survives."""

import argparse
import dataclasses
import os
import shlex
import sys
import time
from collections.abc import Callable
from functools import partial

from .. import arguments
from ..crash import junit, plan, power, rig
from ..crash.plan import CrashPoint
from ..errors import Error, UsageError
from ..paths import ROOT
from ..progress import say, say_transient
from ..vm.config import RXE_FLUSH, Config, check_folder, check_range

Run = Callable[[CrashPoint | None], rig.Outcome]

_MAX_POINTS = 100_000
_MAX_SEEDS = 1000
_MAX_SECONDS = 24 * 3600
_PROGRESS_SECONDS = 10
_NOT_REPLAYED = ("--points", "--seeds", "--junit", "--replay")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] --workload COMMAND --check COMMAND"
    add = parser.add_argument
    add("--workload", required=True, metavar="COMMAND",
        help="shell command to run on every node; $RXF_NODE tells which")
    add("--check", required=True, metavar="COMMAND",
        help="shell command to run on the target after each power failure; "
        "what node K printed is in /trial/nodeK.out")
    add("--target", type=arguments.node, default=0, metavar="K",
        help="the node that loses power (default: 0)")
    add("--wait-for", type=arguments.node_list, metavar="K[,K...]",
        help="the workload is over when it has ended on these nodes "
        "(default: all but the target)")
    add("--points", type=int, default=50, metavar="N",
        help="the most crash points to try (default: 50)")
    add("--seeds", type=int, default=4, metavar="N",
        help="the most seeds to try at one write or flush (default: 4)")
    add("--keep-going", action="store_true",
        help="do not stop at the first violation")
    add("--replay", type=plan.crash_point, metavar="POINT",
        help="try only this crash point, such as write=3,seed=7")
    add("--junit", type=arguments.path, metavar="FILE",
        help="write the results as JUnit XML")
    add("--timeout", type=arguments.seconds, default=120, metavar="SECONDS",
        help="limit on each run of the workload or the check (default: 120)")
    arguments.add_guest_options(
        parser, default_nodes=2,
        pmem_help="start from copies of DIR/nodeK.pmem (default: zeros)")


def main(args: argparse.Namespace) -> int:
    config = power.under_tcg(arguments.guest_config(args), "crash-test")
    _validate(args, config)
    subject = subject_of(args, config)
    suite = junit.Suite("crash-test")
    if args.junit:
        args.junit.write_bytes(b"")
    try:
        with rig.assemble(config) as guests:
            return search(guests, subject, args, suite)
    except (Error, OSError, KeyboardInterrupt) as error:
        stopped = isinstance(error, KeyboardInterrupt)
        suite.add("the test ran to its end", junit.ERROR,
                  "interrupted" if stopped else str(error))
        raise
    finally:
        if args.junit:
            suite.write(args.junit)


def search(guests: rig.Rig, subject: rig.Subject, args: argparse.Namespace,
           suite: junit.Suite) -> int:
    """Look for violations, and return the exit status."""
    run = partial(guests.run, subject)
    return _try_all(run, _survey(run, args, suite), args, suite)


def subject_of(args: argparse.Namespace, config: Config) -> rig.Subject:
    for name in ("workload", "check"):
        if not getattr(args, name).strip():
            raise UsageError(f"--{name} is empty")
    check_range("--target", args.target, 0, config.nodes - 1)
    if config.nics[args.target] != RXE_FLUSH:
        raise UsageError(f"--target: node{args.target} has no rxe-flush "
                         "device, so it cannot lose data")
    others = [k for k in range(config.nodes) if k != args.target]
    wait_for = args.wait_for or others or [args.target]
    for index in wait_for:
        check_range("--wait-for", index, 0, config.nodes - 1)
    return rig.Subject(args.workload, args.check, args.target,
                       tuple(wait_for), args.timeout)


def _validate(args: argparse.Namespace, config: Config) -> None:
    check_range("--points", args.points, 1, _MAX_POINTS)
    check_range("--seeds", args.seeds, 1, _MAX_SEEDS)
    check_range("--timeout", int(args.timeout), 0, _MAX_SECONDS)
    if config.pmem:
        check_folder("--pmem", config.pmem)
        if not any(config.pmem.glob("node*.pmem")):
            raise UsageError(f"--pmem: {config.pmem} has no nodeK.pmem to "
                             "start from; leave it out to start from zeros")
    # There is pmem even without --pmem, so --pmem-size may stand alone.
    dataclasses.replace(config, pmem=ROOT).validate()
    if args.junit:
        check_folder("--junit", args.junit.parent)


def _survey(run: Run, args: argparse.Namespace,
            suite: junit.Suite) -> list[CrashPoint]:
    """Run once with no power failure, and choose the crash points."""
    target = f"node{args.target}"
    outcome = run(None)
    writes, flushes = outcome.passed[plan.WRITE], outcome.passed[plan.FLUSH]
    if not writes:
        raise rig.Inconclusive(
            f"the workload has no crash points: the NIC of {target}, the "
            f"target, wrote nothing to its /dev/dax0.0{outcome.printed}")
    if outcome.problem:
        raise rig.Inconclusive(f"the check {outcome.problem}, with no power "
                               f"failure{outcome.printed}")
    suite.add("with no power failure")
    say(f"with no power failure the check passes; the target, {target}, saw "
        f"{writes} writes and {flushes} flushes")
    if not (point := args.replay):
        return plan.choose(writes, flushes, args.points, args.seeds)
    if point.number > outcome.passed.get(point.kind, 0):
        raise rig.Inconclusive(f"--replay: the workload has no {point.kind} "
                               f"{point.number}")
    return [point]


def _try_all(run: Run, points: list[CrashPoint],
             args: argparse.Namespace, suite: junit.Suite) -> int:
    started, next_report = time.monotonic(), 0.0
    violations = lossy = 0
    for count, point in enumerate(points, 1):
        progress = f"crash point {count} of {len(points)}: {point}"
        if sys.stderr.isatty():
            say_transient(progress)
        elif time.monotonic() >= next_report:
            next_report = time.monotonic() + _PROGRESS_SECONDS
            say(progress)
        outcome = run(point)
        lossy += bool(outcome.loss and outcome.loss.size)
        if outcome.passed.get(point.kind, 0) < point.number:
            say(f"this run had no {point.kind} {point.number}, so the power "
                "failed at its end")
        if not outcome.problem:
            suite.add(str(point))
            continue
        violations += 1
        report = _describe(point, outcome, args.target)
        suite.add(str(point), junit.FAILURE, report)
        say(f"crash point {count} of {len(points)} failed")
        print(report, flush=True)
        if not args.keep_going:
            break
    say(f"{(time.monotonic() - started) / count:.1f} s a crash point; "
        f"unflushed data was lost at {lossy} of {count}")
    print(f"crash points: {count - violations} passed, {violations} failed")
    return 1 if violations else 0


def _describe(point: CrashPoint, outcome: rig.Outcome, target: int) -> str:
    return (f"VIOLATION: the check {outcome.problem} when the power failed "
            f"{point}\n  node{target} {outcome.loss}{outcome.printed}\n"
            f"  to replay it:\n    {_replay_command(point)}")


def _replay_command(point: CrashPoint) -> str:
    launcher = os.path.relpath(ROOT / "rxe-flush")
    argv = [str(ROOT / "rxe-flush") if launcher.startswith("..")
            else f"./{launcher}"]
    words = iter(sys.argv[1:])
    for word in words:
        if word in _NOT_REPLAYED:
            next(words)
        elif word.partition("=")[0] not in (*_NOT_REPLAYED, "--keep-going"):
            argv.append(word)
    return shlex.join([*argv, "--replay", point.argument])
