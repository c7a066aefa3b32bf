# SPDX-License-Identifier: GPL-2.0-or-later
"""All that depends on the architecture, which host and guests share."""

import re
import struct
from pathlib import Path

NAME = "x86_64"  # to uname and QEMU
DEBIAN_NAME = "amd64"
ELF_MACHINES = (3, 62)  # what a guest can run: i386 and x86-64
SYS_MEMFD_CREATE = 319

STACK_POINTER, FRAME_POINTER = "rsp", "rbp"  # to readelf
KERNEL_SPACE = 1 << 63

EMULATOR = f"qemu-system-{NAME}"
BOARD = "q35,sata=off,smbus=off,i8042=off,vmport=off"
CPU = "max,la57=off"
# When instructions are counted, REP MOVSB takes one for each byte.
COUNTED_CPU = f"{CPU},erms=off,fsrm=off,fzrm=off,fsrs=off,fsrc=off"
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
KERNEL_COUNTED_CLOCK = "tsc_early_khz=1000000"
KERNEL_PRINTS_CODE = "print-fatal-signals=1"

EMULATED_CFLAGS = "-march=x86-64-v3"  # the most that TCG has all of
# Instructions, as the kernel prints their bytes.
SYSTEM_CALL = "0f 05"
TRAP = re.compile("(67 )?0f (0b|b9)")  # UD2 and UD1
AVX512 = re.compile(r"""(?x) (6[457]\ )* (
    62 |  # the EVEX prefix, and VEX's instructions for mask registers
    (c5\ .. | c4\ [02468ace]1\ ..)\ (4[124-7ab] | 9[0-389]) |
    c4\ [02468ace]3\ ..\ 3[0-3])""")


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
