# SPDX-License-Identifier: GPL-2.0-or-later
"""Build QEMU, the guest image and the module, and print QEMU's path."""

import argparse

from .. import arguments
from ..build import artifacts
from ..vm.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_build_options(parser)


def main(args: argparse.Namespace) -> int:
    config = Config(nics=tuple(args.nic or Config.nics),
                    packages=tuple(args.package), qemu_src=args.qemu_src,
                    kernel=args.kernel)
    config.validate()
    print(artifacts.build(config).emulator)
    return 0
