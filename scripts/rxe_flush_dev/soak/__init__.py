# SPDX-License-Identifier: GPL-2.0-or-later
"""The soak: what it puts guests through, and how it watches their memory."""
