# SPDX-License-Identifier: GPL-2.0-or-later
"""The `cluster` fixture, for `pytest -p rxe_flush.pytest_plugin`."""

from collections.abc import Iterator
from typing import Any

import pytest

from . import api

_DEFAULTS = {"nodes": 2, "root": "/"}


class _Guests:
    """The one cluster that is up, which tests with equal settings share."""

    def __init__(self) -> None:
        self.cluster: api.Cluster | None = None
        self.in_use = self.spoilt = False
        self._settings: dict[str, Any] = {}

    def get(self, settings: dict[str, Any]) -> api.Cluster:
        if not self.cluster or settings != self._settings:
            self.discard()
            cluster = api.cluster(**settings)
            cluster.start()
            self.cluster, self._settings = cluster, settings
        return self.cluster

    def discard(self) -> None:
        cluster, self.cluster, self.spoilt = self.cluster, None, False
        if cluster:
            cluster.close()


_GUESTS = pytest.StashKey[_Guests]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "rxe_flush(**settings): arguments of rxe_flush.api.cluster "
        "for the cluster fixture")
    config.stash[_GUESTS] = _Guests()
    config.add_cleanup(config.stash[_GUESTS].discard)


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
    guests = request.config.stash[_GUESTS]
    booted = guests.get(settings)
    guests.in_use = True
    yield booted
    guests.in_use = reusable = False
    try:
        booted.end_jobs()
        if found := [str(it) for node in booted
                     for it in booted.findings.take(node) if it.fails]:
            pytest.fail("\n".join(found), pytrace=False)
        if not guests.spoilt and all(node.alive for node in booted):
            booted.restore()
            reusable = True
    finally:
        if not reusable:
            guests.discard()
