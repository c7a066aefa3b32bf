# SPDX-License-Identifier: GPL-2.0-or-later
"""Injected faults and silent peers, as programs in a guest see them."""

import json
import re
import signal

from . import test_storage, trouble
from .stock import StockTest
from .trouble import BAD_NETWORK, Growth, set_faults, until

# It keeps the link full for longer than any test.
FLOOD = "ib_write_bw -F -x $RXF_GID -s 1048576 -t 16 -n 10000000 --noPeak"


class BadNetwork(trouble.Faults, StockTest):
    def setUp(self):
        super().setUp()
        # So that a program cannot finish before it has suffered enough.
        self.speed_up = self.inject(*self.nodes, delay="50ms")

    def suffer(self, client):
        """Keep the network bad until both sides have had to recover."""
        growths = [Growth(node) for node in self.nodes]
        heal = self.inject(*self.nodes, **BAD_NETWORK)
        until(lambda: not client.running or all(
            it["injected_faults"] >= 20 and it["retransmissions"]
            and it["duplicate_requests"] for it in growths))
        self.assertTrue(client.running, client.output)
        # These programs leave without knowing that their last ACK arrived.
        heal()
        self.speed_up()

    def test_rping_verifies_its_data(self):
        command = "stdbuf -oL rping -C 200 -S 30000 -V"
        server = self.serve(self.server, f"{command} -s")
        client = self.client.start(f"{command} -c -a node0 -v")
        client.wait_for_output("rdma-ping-0")
        self.suffer(client)
        self.assertIn("rdma-ping-199", client.wait().stdout)
        server.wait()

    def test_pingpong_checks_its_data(self):
        command = "ibv_rc_pingpong -g $RXF_GID -n 300 -s 16384 -c -e"
        server = self.serve(self.server, command)
        client = self.client.start(f"{command} node0")
        self.suffer(client)
        self.assertIn("300 iters", client.wait().stdout)
        self.assertNotIn("invalid data", server.wait().stdout)


class Nvme(trouble.Faults, test_storage.NvmeTest):
    def test_fio_verifies_its_data_on_a_bad_network(self):
        self.client.run("dmesg --clear")
        growth = Growth(self.server)
        self.inject(*self.nodes, **BAD_NETWORK)
        self.client.run(
            "fio --name=check --filename=/dev/nvme0n1 --size=1M --direct=1 "
            "--ioengine=libaio --iodepth=16 --rw=randwrite --bsrange=512-64k "
            "--verify=crc32c --verify_fatal=1 --verify_state_save=0")
        self.assertGreater(growth["retransmissions"], 0)
        self.assertNotIn("error recovery", self.client.run("dmesg").stdout)

    def test_fatal_error_leaves_no_command_waiting(self):
        self.client.run("dmesg --clear")
        growth = Growth(self.server)
        writer = self.client.start(
            "fio --name=busy --filename=/dev/nvme0n1 --direct=1 --rw=write "
            "--ioengine=libaio --iodepth=16 --bs=64k --loops=1000000")
        until(lambda: growth["rx_bytes"] > 1 << 20)
        set_faults(self.client, fatal_device=True)
        self.assertIn("io_u error", writer.wait(check=False).stderr)
        self.client.run("while [ -e /dev/nvme0 ]; do sleep 0.02; done")
        self.assertNotRegex(self.client.run("dmesg").stdout, "nvme.*timeout")
        self.client.run(trouble.UNTIL_USABLE)
        self.script(self.client, test_storage.NVME_CONNECT)
        self.assert_verified(self.start_fio("/dev/nvme0n1"))


class Silence(trouble.TroubleTest):
    def flood(self, server, client):
        growth = Growth(server)
        self.serve(server, FLOOD)
        job = client.start(f"{FLOOD} {server.name}")
        until(lambda: growth["rx_packets"] > 100 or not job.running)
        return job

    def assert_gives_up(self, node, flood):
        """Its monitor and its guest answer all the while."""
        until(lambda: node.get("qps") and not flood.running)
        self.assertIn("Failed status 12", flood.output)
        node.run("true")

    def test_total_loss_exhausts_retries_and_flushes_the_rest(self):
        server, client = self.nodes
        part = self.start_part(client, "retries_run_out")
        flood = self.flood(server, client)
        heal = self.inject(client, drop="100%")
        self.proceed(part, 1)
        self.assert_gives_up(client, flood)
        failed, = (qp for qp in client.get("qps") if qp["state"] == "ERR")
        self.assertRegex(failed["last-error"], "retr")
        heal()
        self.proceed(part)

    def test_frozen_peer_does_not_freeze_the_other(self):
        server, client = self.nodes
        flood = self.flood(server, client)
        server.qemu.send_signal(signal.SIGSTOP)
        try:
            self.assert_gives_up(client, flood)
        finally:
            server.qemu.send_signal(signal.SIGCONT)
        self.start_traffic(server, [client], "--batches=5").wait()

    def test_stopped_and_then_dead_peer_does_not_freeze_the_other(self):
        server, client = self.nodes
        flood = self.flood(server, client)
        growth = Growth(client)
        server.qmp("stop")
        until(lambda: growth["timeouts"])
        server.kill()
        self.assert_gives_up(client, flood)
        self.start_traffic(client, [client], "--batches=5").wait()


class Aimed(trouble.TroubleTest):
    def setUp(self):
        super().setUp()
        self.node = self.nodes[0]
        self.growth = Growth(self.node)

    def test_lost_flush_response(self):
        part = self.start_part(self.node, "three_commits")
        self.inject(self.node, opcode="flush-response", nth="2", drop="100%")
        self.proceed(part)
        self.assertEqual(self.growth["injected_faults"], 1)
        self.assertGreater(self.growth["duplicate_requests"], 0)

    def test_newer_verbs_on_a_bad_network(self):
        part = self.start_part(self.node, "newer_verbs")
        self.inject(self.node, corrupt="2%", rnr="5%", **BAD_NETWORK)
        for name in ("icrc_errors", "duplicate_requests", "rx_nak_rnr",
                     "retransmissions"):
            until(lambda: self.growth[name] >= 5 or not part.running)
        for step in (1, 2, None):
            self.proceed(part, step)

    def test_slow_persist(self):
        part = self.start_part(self.node, "slow_commit")
        self.inject(self.node, persist_delay="500ms")
        took = re.search(r"took (\S+)", self.proceed(part).stdout)[1]
        # The guest measures its clock's rate at boot, and only roughly.
        self.assertGreater(float(took), 0.45)
        self.assertEqual(self.growth["persistent_flushes"], 1)

    def test_failing_persist(self):
        part = self.start_part(self.node, "failed_commit")
        self.inject(self.node, persist_fail="100%")
        self.proceed(part)
        self.assertEqual(self.growth["tx_nak_operation"], 1)
        self.assertEqual(self.growth["atomic_writes"], 0)

    def test_forced_rnr(self):
        part = self.start_part(self.node, "receiver_not_ready")
        for step in (1, None):
            self.inject(self.node, nth="1", rnr="100%")
            self.proceed(part, step)
        self.assertEqual(self.growth["rx_nak_rnr"], 2)

    def test_fatal_qp(self):
        part = self.start_part(self.node, "qp_fatal")
        set_faults(self.node,
                   fatal_qp=int(part.wait_for_output(r"qp (\d+)")[1]))
        self.proceed(part)

    def test_link_down(self):
        traffic = self.start_traffic(self.nodes[1], [self.node],
                                     "--timeout=19")
        events = self.node.start(self.cases("link_events"),
                                 keep_input_open=True)
        events.wait_for_output("step 0")
        heal = self.inject(self.node, link_down=True)
        self.proceed(events, 1)
        until(lambda: self.growth["tx_dropped"] + self.growth["rx_dropped"])
        heal()
        self.proceed(events)
        traffic.wait_for_progress()
        traffic.finish()

    def test_guest_and_qmp_count_alike(self):
        self.inject(*self.nodes, corrupt="2%", rnr="5%", **BAD_NETWORK)
        traffic = self.start_traffic(self.node, [self.nodes[1]],
                                     "--timeout=12", pmem=True)
        for name in ("icrc_errors", "duplicate_requests", "tx_nak_sequence",
                     "persistent_flushes", "atomic_writes"):
            until(lambda: self.growth[name] or not traffic.server.running)
        traffic.finish()

        def settled():
            before = self.node.get("counters")
            shown, = json.loads(self.node.run(
                "rdma -j statistic show link $RXF_DEV/1").stdout)
            return before == self.node.get("counters") and (before, shown)

        counters, shown = until(settled)
        self.assertEqual(shown,
                         {"ifname": self.node.device, "port": 1, **counters})


class TwoClients(trouble.TroubleTest):
    config = trouble.SMALL_TRIO

    def test_exact_data_and_each_atomic_once(self):
        server, *clients = self.nodes
        growth = Growth(server)
        self.inject(*self.nodes, **BAD_NETWORK)
        traffic = self.start_traffic(server, clients, "--batches=10",
                                     "--qps=8", "--timeout=12", pmem=True)
        until(lambda: server.get("qps")
              and not any(job.running for job in traffic.clients))
        tickets = traffic.wait()["ticket"]
        self.assertIn(f"verified tickets={tickets}\n", traffic.server.output)
        self.assertGreater(tickets, 0)
        self.assertGreater(growth["duplicate_requests"], 0)
