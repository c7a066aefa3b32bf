# SPDX-License-Identifier: GPL-2.0-or-later
"""`rxe-flush test`."""

import argparse

from rxe_flush import arguments
from rxe_flush.errors import UsageError
from rxe_flush.vm.config import BACKPORTS, STABLE, Config

from ..testing import plan
from ..testing.report import Report

TIERS = ("unit", "fuzz", "qtest", "lint", "guest")
SLOW = "slow"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"%(prog)s [OPTIONS] [{'|'.join(TIERS)}|{SLOW}] [FILTER...]"
    add = parser.add_argument
    add("words", nargs="*", metavar="TIER, FILTER",
        help=f"the tier to run (default: all but {SLOW}), and text that the "
        "names of the cases to run must contain")
    arguments.add_qemu_source(parser)
    add("--qemu", type=str.lower, choices=[BACKPORTS],
        help="fetch QEMU from Debian's backports, and use it as --qemu-src")
    arguments.add_kernel(parser)
    add("--sanitize", action="store_true",
        help="for qtests, build all of QEMU with ASan and UBSan, and not only "
        "the device")


def main(args: argparse.Namespace) -> int:
    Config(qemu_src=args.qemu_src).validate()
    if args.qemu and args.qemu_src:
        raise UsageError("give either --qemu or --qemu-src")
    names = (*TIERS, SLOW)
    chosen = [name for name in names if name in args.words] or list(TIERS)
    if SLOW in chosen and (len(chosen) > 1 or args.qemu or args.qemu_src
                           or args.sanitize or args.kernel != STABLE):
        raise UsageError(f"{SLOW} chooses its own tiers, QEMU and kernel")
    report = Report([word for word in args.words if word not in names])
    if SLOW in chosen:
        plan.run_slow(report)
    else:
        plan.run(report, chosen, plan.choose(
            args.qemu_src, bool(args.qemu), args.kernel, args.sanitize))
    if report.empty:
        raise UsageError(f"no test matches {' '.join(args.words)!r}; the "
                         f"tiers are {', '.join(names)}")
    return report.finish()
