# SPDX-License-Identifier: GPL-2.0-or-later
"""Power failures, and testing a program against many of them."""
