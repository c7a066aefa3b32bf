# SPDX-License-Identifier: GPL-2.0-or-later
"""Looking for a seed with which a command fails."""
