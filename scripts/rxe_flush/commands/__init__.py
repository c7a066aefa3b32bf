# SPDX-License-Identifier: GPL-2.0-or-later
"""The launcher's commands.

Each module has `add_arguments(parser)` and `main(args)`, which returns the
exit status. The first line of its docstring is its summary in --help.
"""
