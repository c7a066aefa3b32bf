# SPDX-License-Identifier: GPL-2.0-or-later
"""All that depends on the architecture, which host and guests share."""

import re
import struct
from pathlib import Path

NAME = "x86_64"  # to uname and QEMU
DEBIAN_NAME = "amd64"
ELF_MACHINES = (3, 62)  # what a guest can run: i386 and x86-64
SYS_MEMFD_CREATE = 319

EMULATOR = f"qemu-system-{NAME}"
BOARD = "q35,sata=off,smbus=off,i8042=off,vmport=off"
CPU = "max,la57=off"
# QEMU clears every local variable, and gcc would do it with the slow REP STOS.
EMULATOR_CFLAGS = "-mstringop-strategy=libcall"
FIRMWARE_PACKAGES = ["seabios", "ipxe-qemu", "qemu-system-data"]
FIRMWARE = ["seabios/*.bin", "qemu/kvmvapic.bin", "qemu/linuxboot*.bin",
            "qemu/multiboot*.bin", "qemu/pvh.bin", "qemu/efi-*.rom"]

KERNEL_IMAGE = "arch/x86/boot/bzImage"  # in a build tree
KERNEL_CONSOLE = "console=ttyS0"
KERNEL_PRINTS_EARLY = "earlyprintk=ttyS0"
# Linux 7.3 prints from a thread, and so perhaps after the command has ended,
# unless there is a boot console. This one's port does not exist.
KERNEL_PRINTS_AT_ONCE = "earlyprintk=ttyS1 keep_bootcon"
KERNEL_TRUSTS_CLOCK = "no_timer_check tsc=reliable"


def kernel_clock_rate() -> list[str]:
    """Return the argument that spares an emulated guest a calibration.

    Its TSC is the host's, from which Linux has derived the BogoMIPS. On a busy
    host the guest's own figure can be so wrong that it never boots.
    """
    found = re.search(r"(?s) constant_tsc .*?bogomips\s*: ([\d.]+)",
                      Path("/proc/cpuinfo").read_text())
    return [f"tsc_early_khz={round(float(found[1]) * 500)}"] if found else []


def compressed_kernel(bzimage: bytes) -> bytes:
    # The fields are setup_sects, payload_offset and payload_length of the
    # boot protocol. The payload's last four bytes give its full size.
    offset, length = struct.unpack_from("<II", bzimage, 0x248)
    start = (bzimage[0x1f1] + 1) * 512 + offset
    return bzimage[start:start + length - 4]
