# SPDX-License-Identifier: GPL-2.0-or-later
"""Build the archive and the Debian packages, and print their paths."""

import argparse
import os

from .. import arguments
from ..errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = ("The archive runs on any Linux host. Of the packages, "
                     "rxe-flush is for hosts, and has the launcher and QEMU. "
                     "rxe-flush-dkms and rxe-flush-provider are for guests, "
                     "and have the driver and the provider.")
    parser.add_argument(
        "--output", type=arguments.path, required=True, metavar="DIR",
        help="the folder to put them in, which is made if it is missing")


def main(args: argparse.Namespace) -> int:
    # Imported here, so that other commands start faster.
    from .. import archive, host, packages

    if args.output.exists() and not args.output.is_dir():
        raise UsageError(f"--output: {args.output} is not a folder")
    args.output.mkdir(parents=True, exist_ok=True)
    if not os.access(args.output, os.W_OK | os.X_OK):
        raise UsageError(f"--output: this user cannot write to {args.output}")
    print(archive.build(args.output))
    if host.has_dpkg():
        print(packages.launcher(args.output))
        print(packages.driver(args.output))
        print(packages.guest_provider(args.output))
    return 0
