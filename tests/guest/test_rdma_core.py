# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core's own vendor-neutral tests, each as a case of ours.

rdma-core-tests.txt lists them. Those that need something that the device or
the provider lacks are one case together, which checks why each is skipped.
"""

import json
from pathlib import Path

from .stock import StockTest

HERE = Path(__file__).parent
WITH_HUGE_PAGES = """
    echo 8 > /proc/sys/vm/nr_hugepages
    "$@" && echo 0 > /proc/sys/vm/nr_hugepages"""


def read_list():
    """Map each test's name to the reason why it is skipped, or to None."""
    tests, reason = {}, None
    for line in (HERE / "rdma-core-tests.txt").read_text().splitlines():
        if line.startswith("skipped: "):
            reason = line.removeprefix("skipped: ")
        elif line and not line.startswith("#"):
            tests[line] = reason
    return tests


EXPECTED = read_list()


class RdmaCore(StockTest):
    suite = None  # one job, which the first case starts, runs them all

    def setUp(self):
        super().setUp()
        if not RdmaCore.suite:
            runner = (HERE / "rdma-core-runner.py").read_text()
            RdmaCore.suite = self.server.start(
                ["sh", "-c", WITH_HUGE_PAGES, "sh", "python3", "-c", runner,
                 "--dev", self.server.device,
                 "--gid", str(self.server.gid_index)], cwd="/tmp")
        # The runner has a limit for each test.
        self.outcomes = json.loads(RdmaCore.suite.wait(3600).stdout)

    def test_list_is_complete(self):
        self.assertCountEqual(self.outcomes, EXPECTED)

    def test_skips_are_as_listed(self):
        for name, reason in EXPECTED.items():
            if reason:
                with self.subTest(name):
                    self.assertEqual(self.outcomes[name]["problems"], [])
                    self.assertRegex("\n".join(self.outcomes[name]["skips"]),
                                     reason)


def passes(name):
    def test(self):
        if remarks := sum(self.outcomes[name].values(), []):
            self.fail("\n".join(["failed or was skipped:", *remarks]))
    return test


for _name, _reason in EXPECTED.items():
    if not _reason:
        setattr(RdmaCore, f"test_{_name}", passes(_name))
