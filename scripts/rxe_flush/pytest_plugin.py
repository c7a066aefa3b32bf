# SPDX-License-Identifier: GPL-2.0-or-later
"""The `cluster` fixture, for `pytest -p rxe_flush.pytest_plugin`."""

import dataclasses
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pytest
from _pytest.runner import runtestprotocol

from . import api, arguments
from .explore import shrink
from .vm import disturbances
from .vm.disturbances import Disturbance

_DEFAULTS = {"nodes": 2, "root": "/"}
_DEFAULT_RUNS = 50


class _Run(NamedTuple):
    """One run of a test that is being explored."""

    reports: list[pytest.TestReport]
    disturbances: Sequence[Disturbance]
    digest: str

    @property
    def failure(self) -> pytest.TestReport | None:
        return next((it for it in self.reports if it.failed), None)


class _Guests:
    """The one cluster that is up, which tests with equal settings share."""

    def __init__(self) -> None:
        self.cluster: api.Cluster | None = None
        self.in_use = self.spoilt = False
        # While a test is explored: its next run, and what came of the last.
        self.trial: tuple[int, Sequence[str]] | None = None
        self.observed: tuple[Sequence[Disturbance], str] = (), ""
        self._settings: object = None

    def get(self, settings: dict[str, Any]) -> api.Cluster:
        if not self.cluster or (settings, bool(self.trial)) != self._settings:
            self.discard()
            cluster = api.cluster(**settings)
            if self.trial:
                cluster = api.Cluster(dataclasses.replace(cluster.config,
                                                          restarts=True))
            cluster.start()
            self.cluster = cluster
            self._settings = settings, bool(self.trial)
        if self.trial:
            self.cluster.restart(*self.trial)
        return self.cluster

    def discard(self) -> None:
        cluster, self.cluster, self.spoilt = self.cluster, None, False
        if cluster:
            cluster.close()


_GUESTS = pytest.StashKey[_Guests]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("rxe-flush").addoption
    add("--rxe-flush-seed", type=arguments.seed, metavar="N",
        help="run each test's guests in virtual time, with this seed")
    add("--rxe-flush-disturb", type=disturbances.parse, default=[],
        metavar="all|LIST", help="as --disturb, with that seed")
    add("--rxe-flush-explore", type=int, metavar="RUNS",
        help="try each test with so many seeds, from that one on")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "rxe_flush(**settings): arguments of rxe_flush.api.cluster "
        "for the cluster fixture")
    config.addinivalue_line(
        "markers", f"rxe_flush_explore(runs={_DEFAULT_RUNS}): try the test "
        "with so many seeds, and shrink the first failure")
    option = config.option
    if option.rxe_flush_disturb and option.rxe_flush_seed is None:
        raise pytest.UsageError("--rxe-flush-disturb needs --rxe-flush-seed")
    config.stash[_GUESTS] = _Guests()
    config.add_cleanup(config.stash[_GUESTS].discard)


def pytest_runtest_protocol(item: pytest.Item,
                            nextitem: pytest.Item | None) -> bool | None:
    """Each run sets the test's fixtures up again. Only the last is shown."""
    option = item.config.option
    runs, first = option.rxe_flush_explore, option.rxe_flush_seed
    marker = item.get_closest_marker("rxe_flush_explore")
    if marker and runs is None and first is None:
        runs = marker.kwargs.get("runs", *marker.args[:1] or [_DEFAULT_RUNS])
    if (runs or 0) < 1 or "cluster" not in getattr(item, "fixturenames", ()):
        return None
    where = {"nodeid": item.nodeid, "location": item.location}
    item.ihook.pytest_runtest_logstart(**where)
    first = 1 if first is None else first
    for report in _explore(item, nextitem, range(first, first + runs)):
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(**where)
    return True


def _explore(item: pytest.Item, nextitem: pytest.Item | None,
             seeds: range) -> list[pytest.TestReport]:
    guests = item.config.stash[_GUESTS]
    last: _Run

    def run(words: Sequence[str]) -> _Run:
        guests.trial, guests.observed = (seed, words), ((), "")
        item._report_sections.clear()  # what earlier runs have printed
        try:
            reports = runtestprotocol(item, False, nextitem)
        finally:
            guests.trial = None
        return _Run(reports, *guests.observed)

    def attempts(candidates: Iterable[shrink.Words]
                 ) -> Iterator[Sequence[Disturbance] | None]:
        nonlocal last
        for attempt in map(run, candidates):
            if attempt.failure:
                last = attempt
            yield attempt.disturbances if attempt.failure else None

    for seed in seeds:
        last = run([disturbances.ALL])
        if not all(report.passed for report in last.reports):
            break
    if last.failure and last.digest:
        needs = shrink.shrink(last.disturbances, attempts)
        words = shrink.words_of(needs.disturbances)
        guests.discard()
        again = run(words)
        argv = ["pytest",
                *["-p", __name__] * (__name__ in item.config.option.plugins),
                item.config.cwd_relative_nodeid(item.nodeid),
                f"--rxe-flush-seed={seed}",
                *[f"--rxe-flush-disturb={','.join(words)}"] * bool(words)]
        last.failure.sections.append((f"seed {seed}", "\n".join([
            str(needs),
            "to repeat it:" if again.failure and again.digest == last.digest
            else "this should repeat it, but made a different run:",
            f"    {shlex.join(argv)}"])))
    return last.reports


def pytest_exception_interact(node: pytest.Item | pytest.Collector,
                              report: pytest.TestReport) -> None:
    guests = node.config.stash[_GUESTS]
    if guests.in_use and guests.cluster:
        report.sections.append(("guests", guests.cluster.describe()))
        if events := guests.cluster.last_events():
            report.sections.append(("trace", events))
        guests.spoilt = True


@pytest.fixture
def cluster(request: pytest.FixtureRequest) -> Iterator[api.Cluster]:
    """Booted guests: two, in the host's root, unless a marker says else."""
    settings: dict[str, Any] = dict(_DEFAULTS)
    for marker in reversed(list(request.node.iter_markers("rxe_flush"))):
        settings |= marker.kwargs
    guests, option = request.config.stash[_GUESTS], request.config.option
    if guests.trial:
        settings["seed"] = 0
    elif option.rxe_flush_seed is not None:
        settings["seed"] = option.rxe_flush_seed
        settings["options"] = [*settings.get("options", ()), *(
            f"--disturb={word}" for word in option.rxe_flush_disturb)]
    booted = guests.get(settings)
    guests.in_use = True
    yield booted
    guests.in_use, reusable = False, bool(guests.trial)
    if booted.runs and guests.trial:
        guests.observed = booted.runs.disturbances, booted.digest
    elif booted.runs:
        booted.runs.conclude(request.node.nodeid)
    try:
        booted.end_jobs()
        if found := [str(it) for node in booted
                     for it in booted.findings.take(node) if it.fails]:
            pytest.fail("\n".join(found), pytrace=False)
        # A seeded test must not depend on those before it.
        if (not (guests.spoilt or booted.runs)
                and all(node.alive for node in booted)):
            booted.restore()
            reusable = True
    finally:
        if not reusable:
            guests.discard()
