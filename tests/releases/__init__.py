# SPDX-License-Identifier: GPL-2.0-or-later
"""What earlier releases have stored, made by building them from git."""
