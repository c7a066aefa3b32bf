# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel's own RDMA users: NVMe over Fabrics and NFS."""

import itertools
import json

from rxe_flush_dev.storage import (NFS_DAEMON, NFS_EXPORT, NFS_MOUNT,
                                   NFS_START, NFS_STOP, NVME_CONNECT,
                                   NVME_TARGET_DOWN, NVME_TARGET_UP, SIZE)

from .stock import PAIR_WITH_PACKAGES, StockTest
from .trouble import until

RESETS = 10

# Each reset waits until there are commands in flight.
NVME_RESETS = f"""
cd /sys/class/nvme/nvme0
for _ in $(seq {RESETS}); do
    until sleep 0.02; read -r reads writes < nvme0c0n1/inflight
          [ $((reads + writes)) -gt 0 ]; do :; done
    echo 1 > reset_controller
    echo reset
done
"""


class StorageTest(StockTest):
    config = PAIR_WITH_PACKAGES

    def script(self, node, text):
        node.run(["sh", "-ec", text], env={"ADDRESS": self.server.address})

    def start_fio(self, path, seed=0):
        """Write it all, in pieces that the seed picks, and read it back."""
        return self.client.start(
            f"fio --name=check --filename={path} --size={SIZE} --direct=1 "
            "--ioengine=libaio --iodepth=16 --rw=randwrite --bsrange=512-256k "
            f"--randseed={seed} --verify=crc32c --verify_fatal=1 "
            "--verify_state_save=0 --output-format=json")

    def assert_verified(self, fio):
        result = fio.wait(check=False)
        self.assertEqual(result.status, 0, result.stderr)
        job, = json.loads(result.stdout)["jobs"]
        self.assertGreaterEqual(job["read"]["io_bytes"], SIZE)

    def assert_same_data(self, client_path, server_path):
        jobs = [self.client.start(f"cksum < {client_path}"),
                self.server.start(f"cksum < {server_path}")]
        self.assertEqual(*(job.wait().stdout for job in jobs))


class NvmeTest(StorageTest):
    def setUp(self):
        super().setUp()
        self.script(self.server, NVME_TARGET_UP)
        if self.server.run("test -e /proc/lockdep", check=False).status:
            self.addCleanup(self.script, self.server, NVME_TARGET_DOWN)
        else:
            # Removing a port takes its listener's handler_mutex inside
            # nvmet_config_sem, and a Connect that overtakes the RTU takes a
            # queue's outside it. To lockdep, those two mutexes are the same.
            self.discard_guests()
        self.script(self.client, NVME_CONNECT)
        self.addCleanup(self.client.run, "nvme disconnect --nqn disk")


class Nvme(NvmeTest):
    def test_verified_io(self):
        self.assert_verified(self.start_fio("/dev/nvme0n1"))
        self.assert_same_data("/dev/nvme0n1", "/tmp/disk")

    def test_resets_during_verified_io(self):
        resets = self.client.start(["sh", "-ec", NVME_RESETS])
        seeds = itertools.count(1)

        def has_reset(count):
            """If it has not, give it more I/O to interrupt."""
            if resets.output.count("reset") >= count or not resets.running:
                return True
            self.assert_verified(self.start_fio("/dev/nvme0n1", next(seeds)))

        for count in range(1, RESETS + 1):
            until(lambda: has_reset(count))
        self.assertEqual(resets.wait().stdout.count("reset"), RESETS)
        self.assert_same_data("/dev/nvme0n1", "/tmp/disk")


class Nfs(StorageTest):
    def setUp(self):
        super().setUp()
        self.script(self.server, NFS_EXPORT)
        self.server.start(NFS_DAEMON)
        self.script(self.server, NFS_START)
        self.addCleanup(self.script, self.server, NFS_STOP)
        self.client.run(NFS_MOUNT)
        self.addCleanup(self.client.run, "umount /mnt")

    def test_verified_io(self):
        self.assertRegex(self.client.run("cat /proc/self/mountstats").stdout,
                         r"xprt:\s+rdma ")
        self.assert_verified(self.start_fio("/mnt/file"))
        self.assert_same_data("/mnt/file", "/srv/file")

    def test_long_reply(self):
        """A large directory's listing comes in a reply chunk."""
        names = [f"{number:0200}" for number in range(300)]
        self.server.run(["touch", *names], cwd="/srv")
        self.assertEqual(self.client.run("ls /mnt").stdout.split(), names)
