# SPDX-License-Identifier: GPL-2.0-or-later
"""`--kernel PATH`, which needs a kernel built."""
