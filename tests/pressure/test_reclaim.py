# SPDX-License-Identifier: GPL-2.0-or-later
"""On-demand paging while the kernel reclaims all that it can."""

from guest import verbs
from guest.harness import guests
from rxe_flush.vm.config import RXE_FLUSH


class Reclaim(verbs.VerbsTest):
    config = guests(RXE_FLUSH)

    def test_memory_pressure_under_traffic(self):
        self.nodes[0].run(self.cases("memory_pressure_under_traffic"),
                          timeout=900)
