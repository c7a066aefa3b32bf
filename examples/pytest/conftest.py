# SPDX-License-Identifier: GPL-2.0-or-later
pytest_plugins = ["rxe_flush.pytest_plugin"]
