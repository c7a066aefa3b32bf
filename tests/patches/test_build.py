# SPDX-License-Identifier: GPL-2.0-or-later
"""The hook into QEMU's build."""

from .machine import MachineTest


class Hook(MachineTest):
    def test_device_is_there(self):
        self.machine.launch("-device", "rxe-flush-pci,id=nic")
        self.assertIn("rxe-flush", self.machine.hmp("info qom-tree"))

    def test_machine_without_it_has_nothing_of_ours(self):
        self.machine.launch(*self.machine.nvdimm())
        self.assertNotIn("rxe-flush", self.machine.hmp("info qom-tree"))
        self.assertEqual(self.machine.run("mov $7, %eax"), 7)
