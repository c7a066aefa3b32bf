# SPDX-License-Identifier: GPL-2.0-or-later
"""`rxe-flush simulate`."""

import argparse
import subprocess
from pathlib import Path

from rxe_flush.paths import ROOT

from ..build import engine

_OPTIONS = {
    "seeds": "how many seeds to run (default: 10000)",
    "first": "the seed to begin with (default: 1)",
    "jobs": "processes to run (default: one for each CPU)",
    "seed": "replay this seed, and print all that happens in it",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, text in _OPTIONS.items():
        parser.add_argument(f"--{name}", type=int, metavar="N", help=text)
    parser.add_argument("--plant-bugs", action="store_true",
                        help="show that it catches bugs planted in the engine")


def main(args: argparse.Namespace) -> int:
    with engine.built("simulator") as folder:
        argv: list[str | Path] = [folder / "tests/unit/simulate"]
        argv += (f"--{name}={value}" for name in _OPTIONS
                 if (value := getattr(args, name)) is not None)
        if args.plant_bugs:
            argv = [ROOT / "tests/unit/sim/plant-bugs.py", folder]
        return subprocess.call(argv)
