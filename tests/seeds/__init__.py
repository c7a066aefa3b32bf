# SPDX-License-Identifier: GPL-2.0-or-later
"""The long proofs that seeds repeat, and that `explore` finds races."""
