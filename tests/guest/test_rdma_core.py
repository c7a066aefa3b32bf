# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core's own vendor-neutral tests, each as a case of ours.

rdma-core-tests.txt lists them. Those that need something that the device or
the provider lacks are one case together, which checks why each is skipped.
"""

import json
from pathlib import Path

from rxe_flush.vm.config import RXE_FLUSH

from .stock import StockTest

HERE = Path(__file__).parent
WITH_HUGE_PAGES = """
    echo 8 > /proc/sys/vm/nr_hugepages
    "$@" && echo 0 > /proc/sys/vm/nr_hugepages"""


def read_list(provider):
    """Map each test's name to the reason why it is skipped, or to None."""
    tests, reason = {}, None
    for line in (HERE / "rdma-core-tests.txt").read_text().splitlines():
        if line.startswith("skipped"):
            who, _, reason = line.partition(": ")
            if who not in ("skipped", f"skipped by {provider}"):
                reason = None
        elif line and not line.startswith("#"):
            tests[line] = reason
    return tests


def passes(name):
    def test(self):
        outcome = self.outcomes[name]
        if remarks := outcome["problems"] + outcome["skips"]:
            self.fail("\n".join(["failed or was skipped:", *remarks]))
    return test


class Suite:
    def __init_subclass__(cls, provider):
        cls.provider, cls.expected = provider, read_list(provider)
        cls.job = None  # the first case starts it, and it runs them all
        for name, reason in cls.expected.items():
            if not reason:
                setattr(cls, f"test_{name}", passes(name))

    def setUp(self):
        super().setUp()
        if not self.job:
            runner = (HERE / "rdma-core-runner.py").read_text()
            type(self).job = self.server.start(
                ["sh", "-c", WITH_HUGE_PAGES, "sh", "python3", "-c", runner,
                 "--dev", self.server.device,
                 "--gid", str(self.server.gid_index)], cwd="/tmp",
                env={"RXF_PROVIDER": self.provider})
        # The runner has a limit for each test.
        self.outcomes = json.loads(self.job.wait(3600).stdout)

    def test_list_is_complete(self):
        self.assertCountEqual(self.outcomes, self.expected)

    def test_skips_are_as_listed(self):
        for name, reason in self.expected.items():
            if reason:
                with self.subTest(name):
                    self.assertEqual(self.outcomes[name]["problems"], [])
                    self.assertRegex("\n".join(self.outcomes[name]["skips"]),
                                     reason)


class RdmaCore(Suite, StockTest, provider=RXE_FLUSH):
    pass
