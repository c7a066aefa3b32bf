# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests that run out of memory, which takes them long."""
