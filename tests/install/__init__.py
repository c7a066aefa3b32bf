# SPDX-License-Identifier: GPL-2.0-or-later
"""The packages, the manual's plain command lines and the example project."""
