# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core's example programs and perftest, as Debian ships them."""

import hashlib
import random

from rxe_flush.vm.config import RXE_FLUSH, SOFT_ROCE

from .harness import guests
from .stock import StockTest


class Basics:
    """What is run between every kind of server and client."""

    def test_ibv_devinfo(self):
        self.assertRegex(
            self.server.run("ibv_devinfo").stdout,
            rf"(?s)^hca_id:\s+{self.server.device}\n.*PORT_ACTIVE"
            r".*active_mtu:\s+4096.*link_layer:\s+Ethernet")

    def test_ibv_rc_pingpong(self):
        self.pingpong("rc", "-s 10000")

    def test_rping(self):
        self.rping(self.server, self.client)

    def test_ib_write_bw(self):
        self.perftest("ib_write_bw", 65536)

    def test_ib_write_bw_rdma_cm(self):
        self.perftest("ib_write_bw", 65536, "-R")

    def test_ib_read_bw(self):
        self.perftest("ib_read_bw", 65536)

    def test_ib_read_bw_rdma_cm(self):
        self.perftest("ib_read_bw", 65536, "-R")

    def test_ib_send_bw(self):
        self.perftest("ib_send_bw", 65536)

    def test_ib_send_bw_rdma_cm(self):
        self.perftest("ib_send_bw", 65536, "-R")


class OneGuest(Basics, StockTest):
    roles = (0, 0)


class SoftRoceClient(Basics, StockTest):
    config = guests(RXE_FLUSH, SOFT_ROCE)


class SoftRoceServer(SoftRoceClient):
    roles = (1, 0)


class TwoGuests(Basics, StockTest):
    def test_ibv_rc_pingpong_events_and_new_post_api(self):
        self.pingpong("rc", "--events --new_send")

    def test_ib_send_bw_over_xrc(self):
        self.perftest("ib_send_bw", 65536, "-c XRC")

    def test_ibv_uc_pingpong(self):
        self.pingpong("uc", "-s 10000")

    def test_ibv_ud_pingpong(self):
        self.pingpong("ud", "-s 4096")

    def test_ibv_srq_pingpong(self):
        self.pingpong("srq", "-s 10000")

    def test_ib_atomic_bw(self):
        self.perftest("ib_atomic_bw", 8, "-A FETCH_AND_ADD")

    def test_ib_atomic_lat(self):
        self.perftest("ib_atomic_lat", 8, "-A CMP_AND_SWAP")

    def test_perftest_on_demand(self):
        for verb in ("write", "read", "send"):
            before = self.server.counters()["page_faults"]
            self.perftest(f"ib_{verb}_bw", 65536, "--odp")
            self.assertGreater(self.server.counters()["page_faults"], before)

    def test_ib_write_lat(self):
        self.perftest("ib_write_lat", 64)

    def test_ib_read_lat(self):
        self.perftest("ib_read_lat", 64)

    def test_ib_send_lat(self):
        self.perftest("ib_send_lat", 64)

    def assert_transferred(self, *results):
        for result in results:
            self.assertIn("data transfers complete", result.stdout)

    def test_ucmatose(self):
        self.assert_transferred(*self.both("ucmatose -c 8", "-s {}"))

    def test_udaddy(self):
        self.assert_transferred(*self.both("udaddy -c 8", "-s {}"))

    def test_mckey(self):
        self.assert_transferred(*self.both(
            "stdbuf -oL mckey -m 239.77.0.1 -b node$RXF_NODE", "-s",
            ready="joined"))

    def test_rstream(self):
        _, client = self.both("rstream -T verify -S 65536 -C 10 -I 2", "-s {}")
        self.assertRegex(client.stdout, r"custom +64k +10 +2 ")

    def test_rcopy(self):
        data = random.Random(1).randbytes(1_000_003)
        self.client.run("cat > /tmp/original", input=data)
        self.serve(self.server, "rcopy")
        self.client.run("rcopy /tmp/original node0:/tmp/copy")
        self.assertIn(hashlib.sha256(data).hexdigest(),
                      self.server.run("sha256sum /tmp/copy").stdout)
