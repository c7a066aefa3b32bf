# SPDX-License-Identifier: GPL-2.0-or-later
"""A few crash points of other people's programs. The slow tier tries more."""

from . import correct_programs as correct
from . import crash_support as support


class Transactions(correct.Transactions, support.SearchTest):
    points = 5


class Ext4(correct.Ext4, support.SearchTest):
    points = 4


class Appliance(correct.Appliance, support.SearchTest):
    points = 5
