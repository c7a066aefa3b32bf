# SPDX-License-Identifier: GPL-2.0-or-later
"""Tests that boot guests. See harness.py."""
