# SPDX-License-Identifier: GPL-2.0-or-later
"""End all partitions."""

from ._control import controlling

add_arguments, main = controlling("heal")
