# SPDX-License-Identifier: GPL-2.0-or-later
"""Taking a VM back to an earlier state."""

import re
import time

from rxe_flush.vm.monitor import QmpError
from rxe_flush.vm.options import option

from .machine import FREE, PAGE, RAM_SIZE, MachineTest

_TSC = "rdtsc; shl $32, %rdx; or %rdx, %rax"


class Snapshot(MachineTest):
    def setUp(self):
        super().setUp()
        # Its temporary overlay is a qcow2 file, which can hold a snapshot.
        self.machine.launch("-drive", "if=none,driver=null-co,snapshot=on")

    def check_code_goes_back(self, *commands):
        machine = self.machine
        machine.define(FREE, 1)
        self.assertEqual(machine.hmp("savevm first"), "")
        machine.define(FREE, 2)
        self.assertEqual(machine.call(FREE), 2)
        for command in commands:
            self.assertEqual(machine.hmp(command), "")
        self.assertEqual(machine.call(FREE), 1)

    def test_running_vm_runs_the_loaded_code(self):
        self.check_code_goes_back("loadvm first")

    def test_paused_vm_runs_the_loaded_code(self):
        self.check_code_goes_back("stop", "loadvm first", "cont")

    def test_load_of_devices_does_not_change_the_next_loadvm(self):
        machine = self.machine
        state = machine.save(with_ram=True)
        machine.qmp("stop")
        machine.qmp("xen-load-devices-state", filename=str(state))
        machine.qmp("cont")
        self.check_code_goes_back("stop", "loadvm first", "cont")

    def test_ticks_go_back(self):
        machine = self.machine
        machine.hmp("savevm first")

        def goes_back(seconds):
            time.sleep(seconds)
            later = machine.run(_TSC)
            machine.hmp("loadvm first")
            return machine.run(_TSC) < later

        # On a starved host, reading the count may outlast a short sleep.
        self.assertTrue(any(map(goes_back, (0.2, 2, 20))))

    def test_ticks_go_on_from_where_they_were_saved(self):
        machine = self.machine
        before = machine.run(_TSC)
        machine.hmp("savevm first")
        for command in "loadvm first", "stop", "loadvm first":
            self.assertEqual(machine.hmp(command), "")
        machine.qmp("cont")
        ticks = [before]
        for _ in range(3):
            ticks.append(machine.run(_TSC))
            machine.qmp("stop")
            machine.qmp("cont")
        self.assertEqual(ticks, sorted(set(ticks)))


class Devices(MachineTest):
    """xen-load-devices-state, as vm/snapshot.py uses it."""

    def setUp(self):
        super().setUp()
        self.saved_ram = self.machine.folder / "ram"
        self.saved_ram.touch()
        self.machine.launch("-device", option(
            "rxe-flush-rewind,id=rewind,memdev=ram", file=self.saved_ram))
        self.machine.define(FREE, 1)

    def load(self, state, rewind=False):
        machine = self.machine
        machine.qmp("stop")
        if rewind:
            machine.qmp("qom-set", path="/machine/peripheral/rewind",
                        property="restore", value=RAM_SIZE)
        machine.qmp("xen-load-devices-state", filename=str(state))
        machine.qmp("cont")

    def test_loads_again_and_again(self):
        machine = self.machine
        machine.run("mov $1, %r15")
        state = machine.save(with_ram=False)
        for _ in range(3):
            self.assertEqual(machine.run("inc %r15; mov %r15, %rax"), 2)
            self.load(state)

    def test_migration_follows_a_good_or_a_bad_load(self):
        machine = self.machine
        state = machine.save(with_ram=False)
        for bad in self.saved_ram, machine.folder / "missing":
            with self.assertRaisesRegex(QmpError, "failed|No such file"):
                self.load(bad)
            self.load(state)
            state = machine.save(with_ram=False)
        self.assertEqual(machine.qmp("query-yank"),
                         [{"type": "chardev", "id": "qmp"}])

    def test_translations_stay(self):
        machine = self.machine

        def flushes():
            machine.call(FREE)  # by when a flush that was due has been done
            return re.search(r"TB flush count +(\d+)",
                             machine.hmp("info jit"))[1]

        state, before = machine.save(with_ram=False), flushes()
        self.load(state)
        self.assertEqual(flushes(), before)

    def check_code_goes_back(self, state, rewind):
        machine = self.machine
        for value in 2, 3:
            machine.define(FREE, value)
            self.assertEqual(machine.call(FREE), value)
            self.load(state, rewind)
            self.assertEqual(machine.call(FREE), 1)

    def test_code_in_the_stream_is_run(self):
        self.check_code_goes_back(self.machine.save(with_ram=True), False)

    def test_rewound_code_is_run(self):
        state = self.machine.save(with_ram=False)
        self.saved_ram.write_bytes(self.machine.ram)
        self.check_code_goes_back(state, True)

    def test_rewound_data_is_read(self):
        """The CPU's second store to a page is noticed, like its first."""
        machine = self.machine
        state = machine.save(with_ram=False)
        self.saved_ram.write_bytes(machine.ram)
        for _ in range(3):
            self.assertEqual(machine.run(
                f"incq {FREE + PAGE}; mov {FREE + PAGE}, %rax"), 1)
            self.load(state, rewind=True)
