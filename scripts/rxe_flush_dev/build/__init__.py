# SPDX-License-Identifier: GPL-2.0-or-later
"""Builds that only tests need."""
