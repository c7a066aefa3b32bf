# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest tier's tests of stock software again, with nothing to be found."""

import dataclasses

from guest import (test_rpma, test_stock_middleware, test_stock_tools,
                   test_storage)
from guest.stock import PAIR_WITH_PACKAGES
from rxe_flush.vm.config import DeviceOption

SANITIZE = DeviceOption("sanitize", "on")


def watched(config, *options):
    return dataclasses.replace(config, device_options=(SANITIZE, *options))


class Clean:
    config = watched(PAIR_WITH_PACKAGES)
    broken_rules = ()

    def _check_guests(self):
        """After all other cleaning up, which closes connections."""
        found = [it for node in self.nodes
                 for it in self.cluster.findings.take(node)]
        super()._check_guests()
        for finding in found:
            print(finding)
        self.assertEqual([str(it) for it in found if it.fails
                          and it.rule not in self.broken_rules], [])


class OnDemand:
    def test_perftest_on_demand(self):
        """Posted buffers are paged in for the sanitizer, so do not fault."""
        for verb in ("write", "read", "send"):
            self.perftest(f"ib_{verb}_bw", 65536, "--odp")


class Tools(Clean, OnDemand, test_stock_tools.TwoGuests):
    def test_long_runs(self):
        for tool in ("write", "send", "read"):
            third = "-l 8" if tool == "write" else "-e"
            for options in ("", "-b -q 2", third):
                self.both(f"ib_{tool}_bw -F -s 4096 -n 2000 {options}")


class Qperf(Clean, test_stock_middleware.Qperf):
    pass


class Libfabric(Clean, test_stock_middleware.Libfabric):
    pass


class Ucx(Clean, test_stock_middleware.Ucx):
    # It frees its UD receives before their QP, and a late ACK may be in one.
    broken_rules = ("deregistered-in-flight",)

    def test_put_over_ipv6(self):
        """It marks the last message in the buffer of those in flight."""
        self.broken_rules += ("send-buffer-changed",)
        super().test_put_over_ipv6()


class Smc(Clean, test_stock_middleware.Smc):
    pass


class Nvme(Clean, test_storage.Nvme):
    pass


class Nfs(Clean, test_storage.Nfs):
    pass


class Rpma(Clean, test_rpma.Native):
    config = watched(test_rpma.Native.config)


class Shuffled(Clean):
    config = watched(PAIR_WITH_PACKAGES, DeviceOption("shuffle", "1"))


class ShuffledTools(Shuffled, OnDemand, test_stock_tools.TwoGuests):
    test_mckey = None  # its sender exits with no wait for its sends


class ShuffledLibfabric(Shuffled, test_stock_middleware.Libfabric):
    pass


class ShuffledUcx(Shuffled, Ucx):
    pass


class ShuffledNfs(Shuffled, test_storage.Nfs):
    pass
