# SPDX-License-Identifier: GPL-2.0-or-later
"""Failures that are reported as a message rather than a traceback."""


class Error(Exception):
    """Something went wrong, and the message says what."""

    status = 125


class UsageError(Error):
    """The user asked for something that cannot be done."""

    status = 2


class Timeout(Error):
    """A guest did not finish in the time allowed."""

    status = 124


class DiskFull(Error):
    """A file could not be written, and the message names it."""


class GuestError(Error):
    """A guest did not boot, died, or had a kernel warning."""


class Stopped(GuestError):
    """The node was killed on purpose."""
