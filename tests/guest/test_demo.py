# SPDX-License-Identifier: GPL-2.0-or-later
"""The demo, and the log example that it runs."""

import shutil
import unittest

from rxe_flush.vm.config import RXE_FLUSH, SOFT_ROCE

from .crash_support import EXAMPLE, blink, erase_dax, install_logs
from .harness import GuestTest, guests, launcher


class Demo(unittest.TestCase):
    def test_shows_the_log_with_and_without_flush(self):
        result = launcher("demo")
        self.assertEqual(result.returncode, 0, result.stderr.decode())
        self.assertRegex(result.stdout.decode(), "(?s)" + ".*".join([
            "With FLUSH", "records 1 to 100", " 0 bytes unflushed",
            "all 100 acknowledged records are intact",
            "FLUSH left out", "records 101 to 200", "25608 bytes unflushed",
            "records 101 to 200 were acknowledged, but are lost"]))


class LogWithSoftRoce(GuestTest):
    config = guests(RXE_FLUSH, SOFT_ROCE)

    def setUp(self):
        super().setUp()
        install_logs(self.cluster.config.share)

    def append(self, target, writer):
        erase_dax(target)
        _, told = self.client_server(target, "./log-target", writer,
                                     f"./log-writer {target.name} 50")
        return told.stdout_bytes

    def assertIntact(self, target, told):
        self.assertEqual(target.run("./log-check", input=told).stdout,
                         "all 50 acknowledged records are intact\n")

    def test_soft_roce_writes(self):
        ours, soft = self.nodes
        blink(ours)
        told = self.append(ours, soft)
        self.assertEqual(blink(ours).size, 0)
        self.assertIntact(ours, told)

    def test_soft_roce_is_the_target(self):
        ours, soft = self.nodes
        self.assertIntact(soft, self.append(soft, ours))

    def test_makefile(self):
        shutil.copytree(EXAMPLE, self.cluster.config.share / "log",
                        ignore=shutil.ignore_patterns("log-check"))
        erase_dax(self.nodes[0])
        result = self.nodes[0].run("make -sC log log-check && log/log-check",
                                   input=b"durable 1\n", check=False)
        self.assertEqual(
            (result.status, result.stdout),
            (1, "records 1 to 1 were acknowledged, but are lost\n"))
