# SPDX-License-Identifier: GPL-2.0-or-later
"""That each patch to QEMU is needed, and builds without the later ones."""
