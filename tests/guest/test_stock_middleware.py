# SPDX-License-Identifier: GPL-2.0-or-later
"""qperf, libfabric, UCX and SMC-R, as Debian ships them."""

import itertools
import re

from rxe_flush.paths import ROOT
from rxe_flush.vm.config import BACKPORTS

from . import verbs
from .stock import PAIR_WITH_PACKAGES, StockTest
from .trouble import until


class Qperf(StockTest):
    config = PAIR_WITH_PACKAGES

    def qperf(self, *tests):
        ports = itertools.count(19765)
        for test in tests:
            until(lambda: self.measures(test, str(next(ports))))

    def measures(self, test, port):
        """Return false where a starved guest upsets qperf itself."""
        qperf = ["qperf", "--listen_port", port]
        self.serve(self.server, qperf, port)
        result = self.client.run([*qperf, "node0", "--use_cm", "1", "--time",
                                  "1", "--timeout", "60", test], check=False)
        # Its server tells the client where to connect before it listens.
        if "Event rejected" in result.stdout + result.stderr:
            return False
        return re.search(rf"(?m)^{test}:\n +\w+ += +[0-9.]*[1-9]",
                         result.check().stdout)

    def test_transfers(self):
        self.qperf("rc_bi_bw", "rc_rdma_read_bw", "rc_rdma_write_lat")

    def test_verified_atomics(self):
        self.qperf("ver_rc_compare_swap", "ver_rc_fetch_add")


class Libfabric(StockTest):
    config = PAIR_WITH_PACKAGES

    def fi_pingpong(self, endpoint, kib):
        command = f"fi_pingpong -p verbs -e {endpoint} -c -I 10 -S {kib << 10}"
        server = self.serve(self.server, command)
        client = self.client.run(f"{command} {self.server.name}", check=False)
        self.assertRegex(client.stdout, rf"(?m)^{kib}k +10 +=10 ",
                         client.stderr)
        for result in client, server.wait(check=False):
            # Its farewell races with the peer's exit, as docs/seeds.md says.
            if not (endpoint == "rdm" and " =10 " in result.stdout
                    and "Work Request Flushed Error" in result.stderr):
                result.check()

    def test_connected(self):
        self.fi_pingpong("msg", 64)

    def test_reliable_datagrams(self):
        self.fi_pingpong("rdm", 256)

    def test_datagrams(self):
        self.fi_pingpong("dgram", 2)


class Ucx(StockTest):
    """UCX connects over UD, and needs the packet type in a completion's SL."""

    config = PAIR_WITH_PACKAGES

    def ucx_perftest(self, test, size, **env):
        # Unless its input is a terminal, it expects to be part of an MPI job.
        options = dict(terminal=(24, 200), keep_input_open=True,
                       env={"UCX_TLS": "rc_verbs,ud_verbs", **env})
        server = self.serve(self.server, "ucx_perftest", **options)
        client = self.client.start(
            f"ucx_perftest node0 -t {test} -s {size} -n 20 -w 2", **options)
        self.assertRegex(client.wait().stdout, r"Final: +20 ")
        self.assertNotRegex(server.wait().stdout + client.output, "UCX +ERROR")

    def test_eager_messages(self):
        self.ucx_perftest("tag_lat", 8)

    def test_rendezvous(self):
        self.ucx_perftest("tag_bw", 1 << 20)

    def test_put_over_ipv6(self):
        # UCX 1.18 has a strong fence only on mlx5, yet it is the default.
        self.ucx_perftest("ucp_put_bw", 65536, UCX_IB_GID_INDEX="0",
                          UCX_FENCE_MODE="weak")


class Smc(StockTest):
    """Its server gives the driver no MAC address for the client."""

    config = PAIR_WITH_PACKAGES

    def test_stream_goes_by_rdma(self):
        if self.cluster.config.kernel == BACKPORTS:
            self.skipTest("Debian builds Linux 7.3 without SMC")
        size = 1 << 20
        for node in self.nodes:
            node.put(ROOT / "examples/suites/smc-echo.py", "/tmp/smc.py")
            node.run("modprobe smc")
            # That ends the link, which outlives its sockets.
            self.addCleanup(node.run, "rmmod smc")
        before = [verbs.counters(node, "rx_bytes") for node in self.nodes]
        self.both(f"python3 /tmp/smc.py 18700 {size}", ready="ready")
        # After a fallback to TCP the stream would arrive all the same.
        for node, old in zip(self.nodes, before):
            self.assertGreater(verbs.counters(node, "rx_bytes")["rx_bytes"],
                               old["rx_bytes"] + size)
