# SPDX-License-Identifier: GPL-2.0-or-later
"""What the devices' sanitizers find, and how that is reported."""
