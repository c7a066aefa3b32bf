# SPDX-License-Identifier: GPL-2.0-or-later
"""What the tests of unmodified Debian software share."""

from rxe_flush.vm.config import RXE_FLUSH
from rxe_flush_dev import storage

from .harness import GuestTest, guests

PAIR_WITH_PACKAGES = guests(RXE_FLUSH, RXE_FLUSH, pmem=None,
                            packages=storage.PACKAGES)


class StockTest(GuestTest):
    """Runs a server and a client, which are the first two nodes by default."""

    roles = (0, 1)

    def setUp(self):
        super().setUp()
        self.server, self.client = (self.nodes[k] for k in self.roles)
        self.addCleanup(self._check_no_soft_roce)

    def _check_no_soft_roce(self):
        """Programs pick their own device."""
        for node in self.nodes:
            if node.alive and node.machine.nic == RXE_FLUSH:
                modules = node.run(["ls", "/sys/module"]).stdout.split()
                self.assertIn("rxe_flush", modules)
                self.assertNotIn("rdma_rxe", modules)

    def both(self, command, to_server="{}", **options):
        """Run a command as the server, then with its name as the client."""
        return self.client_server(
            self.server, command, self.client,
            f"{command} {to_server.format(self.server.name)}", **options)

    def rping(self, server, client):
        _, result = self.client_server(
            server, "rping -s -C 3 -S 9000 -V",
            client, f"rping -c -C 3 -S 9000 -V -v -a {server.name}")
        self.assertIn("rdma-ping-2", result.stdout)

    def pingpong(self, kind, options=""):
        server, client = self.both(
            f"ibv_{kind}_pingpong -g $RXF_GID -n 32 -c {options}")
        self.assertIn("32 iters", client.stdout)
        # The server's data check does not change its exit status.
        self.assertNotIn("invalid data", server.stdout)

    def perftest(self, tool, size, options=""):
        # Without -F, a busy host upsets its calibration of the clock.
        sized = "" if "atomic" in tool else f"-s {size}"
        _, client = self.both(f"{tool} -F -n 50 {sized} {options}")
        self.assertRegex(client.stdout, rf"(?m)^ {size} +50 ")
