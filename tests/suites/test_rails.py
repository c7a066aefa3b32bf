# SPDX-License-Identifier: GPL-2.0-or-later
"""Other people's software on two rails."""

import dataclasses

from rxe_flush_dev import storage

from guest import test_storage
from guest.stock import PAIR_WITH_PACKAGES
from guest.trouble import until

_SECOND_PORT = """
cd /sys/kernel/config/nvmet
mkdir ports/2
echo rdma > ports/2/addr_trtype
echo ipv4 > ports/2/addr_adrfam
echo 10.77.1.1 > ports/2/addr_traddr
echo 4420 > ports/2/addr_trsvcid
ln -s "$PWD/subsystems/disk" ports/2/subsystems/
"""


class TwoRails(test_storage.StorageTest):
    config = dataclasses.replace(PAIR_WITH_PACKAGES, rails=2)

    def received(self, node):
        return [nic.counters()["rx_bytes"] for nic in node.nics]

    def test_ucx_stripes_its_messages(self):
        options = dict(terminal=(24, 200), keep_input_open=True,
                       env={"UCX_TLS": "rc_verbs,ud_verbs"})
        before = self.received(self.server)
        server = self.serve(self.server, "ucx_perftest", **options)
        self.client.start("ucx_perftest node0 -t tag_bw -s 1048576 -n 20 -w 0",
                          **options).wait()
        server.wait()
        for old, new in zip(before, self.received(self.server)):
            self.assertGreater(new - old, 8 << 20)

    def test_nvme_multipath_survives_the_loss_of_a_rail(self):
        self.discard_guests()
        self.script(self.server, storage.NVME_TARGET_UP + _SECOND_PORT)
        for nic in self.server.nics:
            self.client.run(["sh", "-ec", storage.NVME_CONNECT],
                            env={"ADDRESS": nic.address})
        # Slow enough that the rail is lost in the middle of the writes
        self.server.fault(rate="20Mbit")
        fio = self.start_fio("/dev/nvme0n1")
        until(lambda: max(self.received(self.server)) > storage.SIZE // 8)
        before = self.received(self.server)
        used = before.index(max(before))
        self.assertLess(before[used], storage.SIZE)
        self.cluster.partition(self.server.nics[used], self.client)
        self.server.clear_faults()
        self.assert_verified(fio)
        self.assertGreater(self.received(self.server)[1 - used],
                           storage.SIZE - before[used])
        self.assert_same_data("/dev/nvme0n1", "/tmp/disk")
