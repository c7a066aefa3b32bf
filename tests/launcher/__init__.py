# SPDX-License-Identifier: GPL-2.0-or-later
"""Tests of the launcher that need no guest."""
