# SPDX-License-Identifier: GPL-2.0-or-later
"""The benchmark: our device beside Soft-RoCE, and beside the host's limits."""
