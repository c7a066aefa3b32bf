# SPDX-License-Identifier: GPL-2.0-or-later
"""Run the QEMU that has the device, with your own command line."""

import argparse
import os
from typing import NoReturn

from .. import arch, host
from ..build import artifacts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s ARG..."
    parser.epilog = ("`rxe-flush qemu -help` lists QEMU's options, and "
                     "`rxe-flush qemu -device rxe-flush-pci,help` the "
                     "device's. docs/installing.md has whole command lines.")
    parser.add_argument("arguments", nargs="*", metavar="ARG",
                        help=f"passed to {arch.EMULATOR} exactly, with "
                        "nothing added")


def main(args: argparse.Namespace) -> NoReturn:
    host.require(host.BUILD_PACKAGES)
    emulator = artifacts.emulator()
    os.execv(emulator, [emulator, *args.arguments])
