# SPDX-License-Identifier: GPL-2.0-or-later
"""Build steps. Each returns a cached artifact, and makes it if need be."""
