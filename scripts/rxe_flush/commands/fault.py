# SPDX-License-Identifier: GPL-2.0-or-later
"""Change the faults of guests that are up."""

from ._control import controlling

add_arguments, main = controlling("fault")
