# SPDX-License-Identifier: GPL-2.0-or-later
"""Running guests. Start with `cluster.Cluster` and `config.Config`."""
