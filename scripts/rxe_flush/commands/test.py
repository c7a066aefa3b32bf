# SPDX-License-Identifier: GPL-2.0-or-later
"""Run the project's tests."""

import argparse
import os

from .. import arguments, host
from ..errors import Error, UsageError
from ..vm.config import Config

TIERS = ("unit", "qtest", "guest", "lint")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"%(prog)s [OPTIONS] [{'|'.join(TIERS)}] [FILTER...]"
    parser.add_argument(
        "words", nargs="*", metavar="TIER, FILTER",
        help="the tier to run (default: all), and text that the names of the "
        "cases to run must contain")
    arguments.add_qemu_source(parser)


def main(args: argparse.Namespace) -> int:
    # Imported here, so that other commands start faster.
    from ..testing import lint, tiers
    from ..testing.report import Report

    Config(qemu_src=args.qemu_src).validate()
    os.environ[tiers.QEMU_SOURCE_VARIABLE] = str(args.qemu_src or "")
    chosen = [word for word in args.words if word in TIERS] or TIERS
    report = Report([word for word in args.words if word not in TIERS])
    host.require(host.BUILD_PACKAGES)
    for tier, run in (("unit", tiers.unit), ("unit", tiers.launcher),
                      ("qtest", tiers.qtest), ("lint", lint.run),
                      ("guest", tiers.guest)):
        try:
            if tier in chosen:
                run(report)
        except (Error, OSError) as error:
            report.failed(f"{tier}/set-up", str(error))
    if report.empty:
        raise UsageError(f"no test matches {' '.join(args.words)!r}; the "
                         f"tiers are {', '.join(TIERS)}")
    return report.finish()
