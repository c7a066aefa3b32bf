# SPDX-License-Identifier: GPL-2.0-or-later
"""Which tiers run, and on what."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from rxe_flush import host
from rxe_flush.build import qemu, upstream
from rxe_flush.errors import Error
from rxe_flush.vm.config import BACKPORTS, STABLE

from . import fuzz, kasan, lint, patches, pyunit, subject, tiers
from .report import Report
from .subject import Subject

_PARTS: dict[str, list[Callable[[Report], None]]] = {
    "unit": [tiers.unit, tiers.launcher],
    "fuzz": [fuzz.tier],
    "qtest": [tiers.qtest,
              partial(pyunit.run, tier="qtest", package="patches"),
              partial(pyunit.run, tier="qtest", package="share")],
    "lint": [lint.run],
    "install": [partial(pyunit.run, tier="install", package="install")],
    "nested": [partial(pyunit.run, tier="nested", package="nested")],
    "sanitized": [partial(pyunit.run, tier="sanitized", package="sanitized")],
    "proofs": [partial(pyunit.run, tier="proofs", package="proofs")],
    "pressure": [partial(pyunit.run, tier="pressure", package="pressure")],
    "seeds": [partial(pyunit.run, tier="seeds", package="seeds")],
    "suites": [partial(pyunit.run, tier="suites", package="suites")],
    "tree": [partial(pyunit.run, tier="tree", package="own_kernel")],
    "series": [partial(pyunit.run, tier="series", package="series")],
    "releases": [partial(pyunit.run, tier="releases", package="releases")],
    "qtest-device": [tiers.qtest,
                     partial(pyunit.run, tier="qtest", package="share")],
    "lint-device": [partial(lint.run, checks=[lint.device_warnings])],
    "lint-driver": [partial(lint.run, checks=[lint.driver_warnings])],
}


def choose(source: Path | None = None, backports_qemu: bool = False,
           kernel: str = STABLE, sanitize: bool = False) -> Subject:
    if backports_qemu:
        host.require(host.BUILD_PACKAGES)
        source = upstream.backports_qemu()
    if source:
        qemu.series_of(source)  # refused before anything is built
    return Subject(qemu.Variant(source, sanitize), kernel)


def run(report: Report, names: Sequence[str], what: Subject) -> None:
    host.require(host.BUILD_PACKAGES)
    parts = [(name, part) for name in names if name != "guest"
             for part in _PARTS[name]]
    with subject.chosen(what):
        if "guest" not in names:
            _run_parts(parts, report)
            return
        # A guest test seldom keeps two cores busy. So a second process starts
        # on them at once, and this one joins it after the other tiers.
        guest = "guest", partial(tiers.guest, claims=pyunit.Claims())
        with report.apart("guest", partial(_run_parts, [guest])):
            _run_parts([*parts, guest], report)


def _run_parts(parts: Sequence[tuple[str, Callable[[Report], None]]],
               report: Report) -> None:
    for name, part in parts:
        try:
            part(report)
        except (Error, OSError) as error:
            report.failed(f"{name}/set-up", str(error))


def run_slow(report: Report) -> None:
    """Run the checks that are long, or need another QEMU or guest built."""
    runs: list[tuple[str, list[str], Callable[[], Subject]]] = [
        ("install", ["install"], choose),
        ("crash", ["proofs"], choose),
        ("seeded", ["seeds"], choose),
        ("stock", ["sanitized"], choose),
        ("software", ["suites"], choose),
        ("pressure", ["pressure"], choose),
        ("asan", ["qtest"], partial(choose, sanitize=True)),
        ("tsan", ["guest"], partial(Subject, threaded=True)),
        ("releases", ["releases"], choose),
        ("patches", ["series"], choose),
        ("unpatched", ["lint-device", "qtest-device"],
         lambda: Subject(patches.with_hook())),
        ("backports-qemu", ["lint-device", "qtest", "guest"],
         partial(choose, backports_qemu=True)),
        ("backports-kernel", ["lint-driver", "guest"],
         partial(choose, kernel=BACKPORTS)),
        ("kasan", ["guest", "pressure"],
         lambda: Subject(image=kasan.guest_image())),
        ("own-kernel", ["tree"], choose),
        ("kvm", ["nested"], choose),
    ]
    # Listing a run's cases takes a long build, so skip those not asked for.
    named = [entry for entry in runs if report.names(entry[0])]
    for label, names, what in named or runs:
        report.prefix = f"{label}:"
        try:
            run(report, names, what())
        except Error as error:
            report.failed("set-up", str(error))
