# SPDX-License-Identifier: GPL-2.0-or-later
"""The commands in rxe_flush.cli.TOOLS, shaped like the launcher's own."""
