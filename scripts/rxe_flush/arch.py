# SPDX-License-Identifier: GPL-2.0-or-later
"""All that depends on the architecture, which host and guests share."""

NAME = "x86_64"  # to uname and QEMU
DEBIAN_NAME = "amd64"
ELF_MACHINES = (3, 62)  # what a guest can run: i386 and x86-64

EMULATOR = f"qemu-system-{NAME}"
BOARD = "q35,sata=off,smbus=off,i8042=off,vmport=off"
CPU = "max,la57=off"

KERNEL_CONSOLE = "console=ttyS0"
# Linux 7.3 prints from a thread, and so perhaps after the command has ended,
# unless there is a boot console. This one's port does not exist.
KERNEL_PRINTS_AT_ONCE = "earlyprintk=ttyS1 keep_bootcon"
KERNEL_TRUSTS_CLOCK = "no_timer_check tsc=reliable"
