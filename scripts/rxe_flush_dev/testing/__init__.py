# SPDX-License-Identifier: GPL-2.0-or-later
"""The tiers of `rxe-flush test`."""
