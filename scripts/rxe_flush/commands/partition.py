# SPDX-License-Identifier: GPL-2.0-or-later
"""Cut sets of nodes or NICs off from each other."""

from ._control import controlling

add_arguments, main = controlling("partition")
