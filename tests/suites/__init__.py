# SPDX-License-Identifier: GPL-2.0-or-later
"""Other people's suites, as Debian packages them."""
