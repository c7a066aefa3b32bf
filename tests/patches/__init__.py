# SPDX-License-Identifier: GPL-2.0-or-later
"""What each patch to QEMU is needed for, and what it could break."""
