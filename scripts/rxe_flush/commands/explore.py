# SPDX-License-Identifier: GPL-2.0-or-later
"""Run a command with many seeds, and shrink the first failure."""

import argparse
import contextlib
import dataclasses
import math
import os
import shlex
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .. import arguments, cache
from ..build import artifacts
from ..crash import junit
from ..crash.trial import Inconclusive
from ..errors import Error, UsageError
from ..explore import copies, shrink
from ..explore.pool import Pool
from ..explore.trial import Outcome, Subject, Trial
from ..progress import Progress, indent, say, tail
from ..sanitize import findings
from ..vm import properties
from ..vm.config import check_folder, check_range
from ..vm.disturbances import ALL, Disturbance
from . import _repeat, run

_DEFAULT_RUNS = 200
_MAX_RUNS = 10**9
_DEFAULT_TIMEOUT = 120
# A run that spins would take the host minutes to reach the timeout.
_CPU_FACTOR, _CPU_EXTRA_SECONDS = 10, 0.5
_CANNOT_START = (126, 127)
_SHOWN_LINES = 120
_NOT_REPEATED = ("--seed", "--runs", "--time", "--jobs", "--junit",
                 "--timeout")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--runs", type=int, metavar="N",
        help=f"how many seeds to try (default: {_DEFAULT_RUNS}, or with "
        "--time as many as fit)")
    add("--time", type=arguments.seconds, metavar="T",
        help="start no seed after this much of the host's time")
    add("--jobs", type=int, metavar="N",
        help="how many seeds to run at once (default: one for each core)")
    add("--timeout", type=arguments.seconds, metavar="SECONDS",
        help="the virtual time after which a run has hung (default: "
        f"{_DEFAULT_TIMEOUT}, or once it has computed {_CPU_FACTOR} times as "
        "much as with no disturbance)")
    junit.add_option(parser)
    arguments.add_guest_options(parser, explores=True)
    arguments.add_on(parser, "the command")
    arguments.add_command(parser, tty=False)


def main(args: argparse.Namespace) -> int:
    subject, suite = _subject(args), junit.Suite("explore")
    cores = sorted(os.sched_getaffinity(0))[:args.jobs][:args.runs]
    scratch = Path(tempfile.mkdtemp(dir=cache.new_run_folder()))
    with junit.reported(suite, args.junit), contextlib.ExitStack() as rest:
        rest.callback(copies.remove, scratch)
        with contextlib.closing(Pool(subject, cores, scratch)) as pool:
            search = _Search(args, pool, suite)
            if failure := search.find():
                failure, needs = search.shrink(failure)
        if failure:
            report = _report(args, subject, failure, needs, scratch)
            suite.add(f"seed {failure.seed}", junit.FAILURE, report)
            print(report)
    print(f"seeds: {search.passed} passed, {int(bool(failure))} failed")
    if not failure:
        return 0
    return findings.STATUS if failure.status == findings.STATUS else 1


def _subject(args: argparse.Namespace) -> Subject:
    command, config = arguments.command(args), arguments.guest_config(args)
    if args.runs is None:
        args.runs = _MAX_RUNS if args.time else _DEFAULT_RUNS
    check_range("--runs", args.runs, 1, _MAX_RUNS)
    if args.jobs is not None and args.jobs < 1:
        raise UsageError(f"--jobs must be at least 1, not {args.jobs}")
    if args.junit:
        check_folder("--junit", args.junit.parent)
    config.validate()
    nodes = arguments.chosen_nodes(args, config)
    properties.check(artifacts.build(config).emulator, config)
    copies.make_mount_points(config)
    return Subject(config, command, nodes, args.timeout or _DEFAULT_TIMEOUT)


class _Search:
    def __init__(self, args: argparse.Namespace, pool: Pool,
                 suite: junit.Suite) -> None:
        self.passed = 0
        self._args = args
        self._pool = pool
        self._suite = suite
        self._progress = Progress()
        self._max_cpu_seconds: float | None = None

    def find(self) -> Outcome | None:
        """The first run has no disturbance, and shows what is usual."""
        args, booting = self._args, time.monotonic()
        say("booting the guests")
        usual, = self._pool.run([Trial(args.seed, (), None,
                                       args.time or math.inf)])
        for folder in usual.copied:
            say(f"the command changes {folder}, so each run gets a copy")
        if usual.status in _CANNOT_START:
            raise Inconclusive(f"{usual.problem}, so it was not found or "
                               "cannot start; try it with `run`")
        if usual.status:
            return usual
        if not args.timeout:
            self._max_cpu_seconds = (_CPU_FACTOR * usual.cpu_seconds
                                     + _CPU_EXTRA_SECONDS)
        started, failure = time.monotonic(), None
        for outcome in self._pool.run(self._trials(booting)):
            if outcome.status:
                failure = outcome
                break
            self.passed += 1
            self._suite.add(f"seed {outcome.seed}")
            self._progress.show(
                f"seed {outcome.seed}: {self.passed} passed"
                + f" of {args.runs}" * (args.runs < _MAX_RUNS))
        if self.passed:
            say(f"{self.passed / (time.monotonic() - started):.1f} seeds a "
                "second")
        return failure

    def _trials(self, since: float) -> Iterator[Trial]:
        args = self._args
        for seed in range(args.seed, min(args.seed + args.runs, 1 << 64)):
            yield Trial(seed, (ALL,), self._max_cpu_seconds)
            if time.monotonic() - since > (args.time or math.inf):
                return

    def shrink(self, failure: Outcome) -> tuple[Outcome, shrink.Needs]:
        def attempts(candidates: Iterable[shrink.Words]
                     ) -> Iterator[Sequence[Disturbance] | None]:
            nonlocal failure
            for outcome in self._pool.run(
                    Trial(failure.seed, words, self._max_cpu_seconds)
                    for words in candidates):
                self._progress.show(f"shrinking: {len(failure.disturbances)} "
                                    "disturbances are left")
                if (outcome.status, outcome.hung) == (failure.status,
                                                      failure.hung):
                    failure = outcome
                yield outcome.disturbances if outcome is failure else None

        say(f"seed {failure.seed} fails: {failure.problem}")
        needs = shrink.shrink(failure.disturbances, attempts)
        return failure, needs


def _report(args: argparse.Namespace, subject: Subject, failure: Outcome,
            needs: shrink.Needs, scratch: Path) -> str:
    options = ["--seed", str(failure.seed)]
    if words := shrink.words_of(failure.disturbances):
        options += "--disturb", ",".join(words)
    if failure.hung:
        options += "--timeout", f"{max(failure.seconds - 0.1, 0.01):.2f}"
    argv = [*_repeat.command_with(options, _NOT_REPEATED, name="run",
                                  end=len(args.command)),
            "--", *subject.command]
    say("running it once more, in new guests")
    (output := scratch / "output").touch()
    try:
        repeats = _repeats(argv[2:], failure, output)
    except (Error, OSError) as error:
        say(f"that failed: {error}")
        repeats = False
    return "\n".join([
        f"FAILURE: {failure.problem}, with seed {failure.seed}",
        f"  {needs}",
        "  its output ended with:",
        indent(line[:500] for line in tail(output, _SHOWN_LINES)),
        "  to repeat it:" if repeats else
        "  this command should repeat it, but made a different run:",
        f"    {shlex.join(argv)}"
        + " < /dev/null" * (len(subject.nodes) == 1)])


def _repeats(argv: list[str], failure: Outcome, log: Path) -> bool:
    """Do what the printed command does, but to copies of the user's files."""
    run.add_arguments(parser := arguments.Parser())
    args = parser.parse_args(argv)
    config = run.config_of(args)
    shares = copies.Copies(config, log.parent)
    shares.add(failure.copied)
    digests = []
    with contextlib.ExitStack() as afterwards:
        output = afterwards.enter_context(log.open("wb"))
        nothing = afterwards.enter_context(open(os.devnull))
        for fd, file in enumerate([nothing, output, output]):
            afterwards.callback(os.close, saved := os.dup(fd))
            afterwards.callback(os.dup2, saved, fd)
            os.dup2(file.fileno(), fd)
        try:
            status = run.run(
                args,
                dataclasses.replace(shares.applied_to(config), restarts=True),
                lambda cluster: digests.append(cluster.digest))
        except Error as error:
            say(str(error))
            status = error.status
    return bool(status) and digests == [failure.digest]
