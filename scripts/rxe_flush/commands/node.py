# SPDX-License-Identifier: GPL-2.0-or-later
"""Pause, resume, kill or boot a node of guests that are up."""

from ._control import controlling

add_arguments, main = controlling("node")
