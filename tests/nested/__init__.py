# SPDX-License-Identifier: GPL-2.0-or-later
"""The launcher and the device under KVM, on any host."""
