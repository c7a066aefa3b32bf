# SPDX-License-Identifier: GPL-2.0-or-later
"""Live migration of memory that a CPU keeps changing."""

from .machine import (FREE, NVDIMM, PAGE, RAM_SIZE, Machine, MachineTest,
                      until)

_PAGES = 8


class Stores(MachineTest):
    def migrate(self, nvdimm_size=None):
        source, destination = self.machine, Machine(self)
        for machine, more in ((source, []),
                              (destination, ["-S", "-incoming", "defer"])):
            machine.launch(*more, *(machine.nvdimm(nvdimm_size)
                                    if nvdimm_size else []))
        source.start(f"""
            mov ${NVDIMM}, %rdi
        1:  {"incq (%rdi)" if nvdimm_size else ""}
            .set page, 0
            .rept {_PAGES}
            incq {FREE} + page * {PAGE}
            .set page, page + 1
            .endr
            jmp 1b""")
        until(lambda: source.word(FREE), "the first store")
        uri = f"unix:{source.folder}/stream"
        destination.qmp("migrate-incoming", uri=uri)
        # Too little for what is dirty, so that it takes pass after pass.
        source.qmp("migrate-set-parameters",
                   **{"downtime-limit": 1, "max-bandwidth": 200_000})
        source.qmp("migrate", uri=uri)

        def has_made_passes():
            info = source.qmp("query-migrate")
            return (info["status"] not in ("setup", "active")
                    or info.get("ram", {}).get("dirty-sync-count", 0) >= 4)

        until(has_made_passes, "four passes")
        source.qmp("migrate-set-parameters", **{"downtime-limit": 1000})
        source.end_migration()
        destination.end_migration()
        pages = range(FREE, FREE + _PAGES * PAGE, PAGE)
        self.assertEqual(list(map(destination.word, pages)),
                         list(map(source.word, pages)))
        if nvdimm_size:
            self.assertTrue(destination.pmem.read_bytes()
                            == source.pmem.read_bytes())

    def test_ram_alone(self):
        self.migrate()

    def test_beside_a_smaller_nvdimm(self):
        self.migrate(RAM_SIZE // 2)

    def test_beside_a_larger_nvdimm(self):
        self.migrate(RAM_SIZE * 2)
