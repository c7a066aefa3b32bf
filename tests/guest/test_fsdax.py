# SPDX-License-Identifier: GPL-2.0-or-later
"""`--pmem-mode fsdax`: files on a DAX file system, as RDMA targets."""

import tempfile
import unittest

from rxe_flush.crash import power
from rxe_flush.vm.config import FSDAX, RXE_FLUSH

from . import verbs
from .harness import guests, launcher


class Files(verbs.VerbsTest):
    config = guests(RXE_FLUSH, accel="tcg", pmem_mode=FSDAX)

    def test_only_a_paged_region_takes_a_file(self):
        self.nodes[0].run(self.cases("fsdax_is_refused_unless_paged"),
                          user="user")

    def test_blocks_go_under_traffic(self):
        self.nodes[0].run(self.cases("fsdax_blocks_go_under_traffic"))

    def test_fault_stalls_only_its_qp(self):
        self.nodes[0].run(self.cases("fsdax_fault_stalls_only_its_qp"))

    def test_synced_file_survives_a_power_failure(self):
        node, = self.nodes
        node.run("seq 2000 > /pmem/kept; sync /pmem/kept /pmem")
        power.fail(node)
        node.kill()
        self.cluster.boot(node)
        node.run("seq 2000 | cmp - /pmem/kept && rm /pmem/kept")


class NextRun(unittest.TestCase):
    def test_finds_the_files_of_the_last(self):
        pmem = ("--pmem", self.enterContext(tempfile.TemporaryDirectory()))
        for options, command, printed in [
                (("--pmem-mode", "fsdax", "--pmem-size", "32M"),
                 "echo never synced > /pmem/note", b""),
                ((), "cat /pmem/note", b"never synced\n")]:
            result = launcher("run", *pmem, *options, "sh", "-c", command)
            self.assertEqual((result.returncode, result.stdout), (0, printed),
                             result.stderr)
