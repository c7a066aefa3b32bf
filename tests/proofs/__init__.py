# SPDX-License-Identifier: GPL-2.0-or-later
"""Long runs of `crash-test`, to show that its verdicts are right."""
