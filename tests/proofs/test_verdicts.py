# SPDX-License-Identifier: GPL-2.0-or-later
"""No false alarms, no missed bugs, and the same verdicts each time."""

from guest import correct_programs as correct
from guest import crash_support as support

_DEFAULT_POINTS = 50


class _Long(support.SearchTest):
    points = 500


class Transactions(correct.Transactions, _Long):
    pass


class TransactionsInAFile(correct.TransactionsInAFile, _Long):
    pass


class Log(correct.Log, _Long):
    pass


class Ext4(correct.Ext4, _Long):
    pass


class Appliance(correct.Appliance, _Long):
    pass


class ApplianceInAFile(correct.ApplianceInAFile, _Long):
    pass


class GeneralPurpose(correct.GeneralPurpose, _Long):
    pass


class OurTarget(support.SearchTest):
    def test_remote_workloads(self):
        self.assertVerdicts(support.REMOTE, _DEFAULT_POINTS)

    def test_other_planted_bugs(self):
        self.assertVerdicts(support.OUR_NIC | support.LOCAL | support.MIXED,
                            _DEFAULT_POINTS)

    def test_replay(self):
        self.assertReplaysAlike(20)


class FileTarget(support.SearchTest):
    """The log example, with its log in a file that is paged on demand."""

    guests = ("--pmem-mode", "fsdax")
    setup = """
        head -c 2M /dev/zero > /pmem/log; ln -s /pmem/log /dev/dax0.0
        [ $RXF_NODE != 0 ] || cp paged-target log-target"""

    def test_remote_workloads(self):
        self.assertVerdicts({name: case for name, case
                             in (support.REMOTE | support.OUR_NIC).items()
                             if name not in ("global FLUSH",
                                             "FLUSH 8 bytes short")},
                            _DEFAULT_POINTS)


class SoftRoceTarget(support.SearchTest):
    guests = ("--nic", "soft-roce,rxe-flush")

    def test_remote_workloads(self):
        self.assertVerdicts(support.REMOTE, _DEFAULT_POINTS)
