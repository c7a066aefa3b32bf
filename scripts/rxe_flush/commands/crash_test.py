# SPDX-License-Identifier: GPL-2.0-or-later
"""Cut the power at many points of a workload, and check what survives."""

import argparse
import contextlib
import dataclasses
import re
import shlex
import time

from .. import arguments
from ..crash import evidence, junit, plan, power, rig, sources
from ..crash.plan import CrashPoint, Survey
from ..crash.trial import Inconclusive, Outcome, Subject
from ..errors import Error, UsageError
from ..paths import ROOT
from ..progress import Progress, say
from ..session.background import Background
from ..session.server import Server
from ..vm.config import Config, check_folder, check_range
from . import _repeat

_MAX_POINTS = 100_000
_MAX_SEEDS = 1000
_MAX_SECONDS = 24 * 3600
_MAX_KEPT = 10
_NOT_REPLAYED = ("--points", "--seeds", "--junit", "--replay", "--name")
_FLAGS_NOT_REPLAYED = ("--keep", "--keep-going", "--fail-recovery")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] --workload COMMAND --check COMMAND"
    add = parser.add_argument
    add("--workload", required=True, metavar="COMMAND",
        help="shell command to run on every node; $RXF_NODE tells which")
    add("--check", required=True, metavar="COMMAND",
        help="shell command to run on the target after each power failure; "
        "what node K printed is in /trial/nodeK.out")
    add("--setup", metavar="COMMAND",
        help="shell command to run once on every node; each trial starts "
        "from what it leaves")
    add("--target", type=arguments.node, default=0, metavar="K",
        help="the node that loses power (default: 0)")
    add("--wait-for", type=arguments.node_list, metavar="K[,K...]",
        help="the workload is over when it has ended on these nodes "
        "(default: all that run it but the target)")
    add("--points", type=int, default=50, metavar="N",
        help="the most crash points to try (default: 50)")
    add("--seeds", type=int, default=4, metavar="N",
        help="the most seeds to try at one place (default: 4)")
    add("--keep-peers", action="store_true",
        help="leave the other nodes running during the check")
    add("--fail-recovery", action="store_true",
        help="try each crash point again, with a second power failure during "
        "the check")
    add("--keep-going", action="store_true",
        help="do not stop at the first violation")
    add("--replay", type=plan.crash_point, metavar="POINT",
        help="try only this crash point, such as write=3,seed=7")
    add("--save", type=arguments.path, metavar="DIR",
        help="where to keep the pmem and /trial of a violation (default: with "
        "the logs)")
    add("--recheck", type=arguments.path, metavar="DIR",
        help="run only the check, on what was kept of a violation")
    junit.add_option(parser)
    add("--timeout", type=arguments.seconds, default=120, metavar="SECONDS",
        help="limit on each run of the workload or the check (default: 120)")
    arguments.add_guest_options(
        parser, default_nodes=2,
        pmem_help="start from copies of DIR/nodeK.pmem (default: zeros)")
    arguments.add_run_options(parser, "the workload")


def main(args: argparse.Namespace) -> int:
    config = power.allow_failure(arguments.guest_config(args), "crash-test")
    _validate(args, config)
    subject = subject_of(args, config)
    suite = junit.Suite("crash-test")
    background = Background() if args.keep else None
    with contextlib.ExitStack() as rest:
        with junit.reported(suite, args.junit):
            guests = rest.enter_context(
                rig.assemble(config, args.setup, args.timeout))
            server = Server(args.name, guests.cluster) if args.keep else None
            try:
                status = search(guests, subject, args, suite)
            finally:
                verdict = _conclude(guests, suite)
            if runs := guests.cluster.runs:
                runs.conclude(subject, args.setup, args.points, args.seeds,
                              args.replay, args.recheck, args.keep_going)
        if status and server and background:
            guests.leave_as_checked()
            server.start()
            background.stay(server, status)
    return status or verdict


def search(guests: rig.Rig, subject: Subject, args: argparse.Namespace,
           suite: junit.Suite) -> int:
    """Look for violations, and return the exit status."""
    if args.recheck:
        return _recheck(guests, subject, args, suite)
    survey = _survey(guests, subject, suite)
    if not (point := args.replay):
        points = plan.choose(survey, args.points, args.seeds)
    elif point.number > survey.counts.get(point.kind, 0):
        raise Inconclusive(f"--replay: the workload has no {point.kind} "
                           f"{point.number}")
    else:
        points = [point]
    tried, violations = _try_all(guests, subject, points, args, suite)
    say(plan.coverage(survey, points[:tried]))
    print(f"crash points: {tried - violations} passed, {violations} failed")
    return 1 if violations else 0


def _conclude(guests: rig.Rig, suite: junit.Suite) -> int:
    findings = guests.cluster.findings
    for finding in findings.all():
        if finding.fails:
            suite.add(finding.title, junit.FAILURE, str(finding))
    return findings.conclude()


def subject_of(args: argparse.Namespace, config: Config) -> Subject:
    for name in ("workload", "check"):
        if not getattr(args, name).strip():
            raise UsageError(f"--{name} is empty")
    check_range("--target", args.target, 0, config.nodes - 1)
    on = arguments.chosen_nodes(args, config)
    wait_for = args.wait_for or [k for k in on if k != args.target] or on
    for index in wait_for:
        check_range("--wait-for", index, 0, config.nodes - 1)
        if index not in on:
            raise UsageError(f"--wait-for: node{index} runs no workload; see "
                             "--on")
    return Subject(args.workload, args.check, args.target, tuple(wait_for),
                   args.timeout, args.keep_peers, args.fail_recovery,
                   tuple(k for k in range(config.nodes) if k not in on))


def _validate(args: argparse.Namespace, config: Config) -> None:
    check_range("--points", args.points, 1, _MAX_POINTS)
    check_range("--seeds", args.seeds, 1, _MAX_SEEDS)
    check_range("--timeout", int(args.timeout), 0, _MAX_SECONDS)
    if config.pmem:
        check_folder("--pmem", config.pmem)
        if not any(config.pmem.glob("node*.pmem")):
            raise UsageError(f"--pmem: {config.pmem} has no nodeK.pmem to "
                             "start from; leave it out to start from zeros")
    # There is pmem even without --pmem, so its size and mode may stand alone.
    dataclasses.replace(config, pmem=ROOT).validate()
    if args.junit:
        check_folder("--junit", args.junit.parent)
    if args.save and args.save.exists():
        check_folder("--save", args.save)
    if args.name and not args.keep:
        raise UsageError("--name needs --keep, as nothing can join guests "
                         "that are being taken back in time")
    if args.keep and args.keep_going:
        raise UsageError("--keep stops at the first violation, so it cannot "
                         "go with --keep-going")
    if args.recheck:
        if args.replay or args.keep_peers:
            raise UsageError("--recheck runs no workload, so it cannot go "
                             "with --replay or --keep-peers")
        evidence.validate(args.recheck, args.target)


def _recheck(guests: rig.Rig, subject: Subject, args: argparse.Namespace,
             suite: junit.Suite) -> int:
    outcome = guests.recheck(subject, args.recheck)
    if not outcome.problem:
        suite.add(args.recheck.name)
        print("the check passed")
        return 0
    report = f"VIOLATION: the check {outcome.problem}{outcome.printed}"
    suite.add(args.recheck.name, junit.FAILURE, report)
    print(report)
    return 1


def _survey(guests: rig.Rig, subject: Subject, suite: junit.Suite) -> Survey:
    """Run once with no power failure."""
    target = f"node{subject.target}"
    outcome = guests.run(subject, None)
    survey = outcome.workload
    assert survey
    if not (any(survey.counts.values()) or survey.lines_at_end):
        raise Inconclusive(
            f"the workload has no crash points: nothing in the pmem of "
            f"{target}, the target, was ever at risk{outcome.printed}")
    if outcome.problem:
        raise Inconclusive(f"the check {outcome.problem}, with no power "
                           f"failure{outcome.printed}")
    suite.add("with no power failure")
    say(f"with no power failure the check passes; the target, {target}, saw "
        f"{survey}")
    return survey


def _try(guests: rig.Rig, subject: Subject,
         point: CrashPoint) -> tuple[CrashPoint, Outcome]:
    """Return the point that was tried last, and what came of it."""
    outcome = guests.run(subject, point)
    if outcome.recovery and not (outcome.problem or point.then):
        point = plan.interrupt(point, outcome.recovery)
        outcome = guests.run(subject, point)
    for missed in outcome.missed:
        say(f"this run had no {missed.kind} {missed.number}, so the power "
            "failed at its end")
    return point, outcome


def _try_all(guests: rig.Rig, subject: Subject, points: list[CrashPoint],
             args: argparse.Namespace, suite: junit.Suite) -> tuple[int, int]:
    """Return how many points were tried, and how many of them failed."""
    started, progress = time.monotonic(), Progress()
    violations = lossy = 0
    for count, point in enumerate(points, 1):
        progress.show(f"crash point {count} of {len(points)}: {point}")
        point, outcome = _try(guests, subject, point)
        lossy += any(loss.size for loss in outcome.losses)
        if not outcome.problem:
            suite.add(str(point))
            continue
        violations += 1
        kept = ""
        if violations <= _MAX_KEPT:
            try:
                kept = _keep(guests, point, args)
                _name_sources(guests, subject, point, outcome, args.keep)
            except (Error, OSError) as error:
                say(f"the report of this violation is incomplete: {error}")
        report = _describe(point, outcome, subject) + kept
        report += ("\n  to replay it:\n    "
                   + _command_with("--replay", point.argument))
        suite.add(str(point), junit.FAILURE, report)
        say(f"crash point {count} of {len(points)} failed")
        print(report, flush=True)
        if not args.keep_going:
            break
    say(f"{(time.monotonic() - started) / count:.2f} s a crash point; "
        f"{lossy} of {count} had volatile data to discard")
    return count, violations


def _name_sources(guests: rig.Rig, subject: Subject, point: CrashPoint,
                  outcome: Outcome, keep_guests: bool) -> None:
    outcome.losses = sources.of_posts(guests, guests.cluster[subject.target],
                                      outcome.losses)
    # That takes another trial, which would not leave them as the check has.
    if not keep_guests:
        outcome.losses = sources.of_stores(guests, subject, point,
                                           outcome.losses)


def _describe(point: CrashPoint, outcome: Outcome, subject: Subject) -> str:
    losses = "\n  and then ".join(map(str, outcome.losses))
    return (f"VIOLATION: the check {outcome.problem} when the power failed "
            f"{point}\n  node{subject.target} {losses}{outcome.printed}")


def _keep(guests: rig.Rig, point: CrashPoint, args: argparse.Namespace) -> str:
    folder = guests.keep(args.save, re.sub(r"\W", "-", point.argument))
    text = (f"\n  the trial's trace is {folder / evidence.TRACE}\n"
            f"  the pmem and /trial that the check was given are in {folder}")
    if args.keep_peers:
        return text
    return (f"{text}\n  to run the check on them again:\n    "
            + _command_with("--recheck", str(folder)))


def _command_with(*options: str) -> str:
    return shlex.join(_repeat.command_with(options, _NOT_REPLAYED,
                                           _FLAGS_NOT_REPLAYED))
