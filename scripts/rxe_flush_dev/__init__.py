# SPDX-License-Identifier: GPL-2.0-or-later
"""Contributors' tools. They use the launcher, which never imports them."""
