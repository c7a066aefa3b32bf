# SPDX-License-Identifier: GPL-2.0-or-later
"""The launcher: builds QEMU and a guest, and runs commands in guests."""

VERSION = "0.4.0"
