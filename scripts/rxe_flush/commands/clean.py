# SPDX-License-Identifier: GPL-2.0-or-later
"""Empty the cache, except for what a running launcher is using."""

import argparse

from .. import cache
from ..paths import cache_dir
from ..progress import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Pmem files and captures are never removed."


def main(args: argparse.Namespace) -> int:
    kept = [folder for name in ("store", "work", "runs")
            for folder in sorted(cache.area(name).iterdir())
            if folder.is_dir() and not cache.remove_if_unused(folder)]
    for folder in kept:
        say(f"kept {folder}, which is in use")
    if not kept:
        for log in cache.area("logs").glob("*.log"):
            log.unlink()
    say(f"cleaned {cache_dir()}")
    return 0
