# SPDX-License-Identifier: GPL-2.0-or-later
"""--sanitize with guests that stay up, crash tests, --root and migration."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from guest import test_migration, test_snapshot
from guest.harness import launcher
from rxe_flush import host
from rxe_flush.paths import ROOT
from rxe_flush.vm.config import DeviceOption

from .test_stock import Clean, watched

_MPI = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* Memory that malloc maps and unmaps goes through the registration cache */
int main(void)
{
    int rank, total = 0;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int count = 1; count <= 1 << 20; count *= 2) {
        for (int round = 0; round < 3; round++) {
            int *out = calloc(count, sizeof(int));
            int *in = calloc(count, sizeof(int));

            out[count - 1] = 1;
            MPI_Sendrecv(out, count, MPI_INT, !rank, 0, in, count, MPI_INT,
                         !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Allreduce(MPI_IN_PLACE, in, count, MPI_INT, MPI_SUM,
                          MPI_COMM_WORLD);
            total += in[count - 1];
            free(out);
            free(in);
        }
    }
    printf("rank %d has %d\n", rank, total);
    return MPI_Finalize();
}
"""


class Commands(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for example in ("log", "sanitize"):
            shutil.copytree(ROOT / "examples" / example, self.folder / example)

    def expect(self, status, result):
        text = (result.stdout + result.stderr).decode()
        self.assertEqual(result.returncode, status, text)
        return text

    def test_guests_that_stay_up(self):
        name = f"sanitized-{os.getpid()}"

        def ask(command, *arguments):
            return subprocess.run(
                [ROOT / "rxe-flush", command, "--name", name, *arguments],
                capture_output=True)

        (known := self.folder / "known").write_text("send-buffer-changed:old")
        self.expect(0, launcher("up", "--name", name, "--sanitize", "--share",
                                self.folder / "sanitize", "--suppress", known))
        self.addCleanup(ask, "down")
        self.expect(0, ask("exec", "--", "sh", "-c", "make -B && "
                           "cp count /tmp/old && /tmp/old && ./count fixed"))
        for _ in range(2):
            self.assertIn("send_all /share/count.c:",
                          self.expect(66, ask("exec", "--", "./count")))
        self.expect(0, ask("exec", "--", "true"))
        status, = json.loads(ask("status", "--json").stdout)
        self.assertEqual([(it["process"], it["count"], it["suppressed"])
                          for it in status["findings"]],
                         [("old", 3, True), ("count", 6, False)])
        self.assertIn("1 error, 1 suppressed", self.expect(66, ask("down")))

    def test_crash_test(self):
        text = self.expect(66, launcher(
            "crash-test", "--sanitize", "--shuffle", "3", "--points", "3",
            "--share", self.folder, "--junit", self.folder / "junit.xml",
            "--setup", '[ $RXF_NODE = 1 ] || make -sBC log && '
            '[ $RXF_NODE = 0 ] || make -sBC sanitize',
            "--workload", 'if [ $RXF_NODE = 0 ]; then log/log-target; else '
            'sanitize/count > /dev/null; log/log-writer node0 5; fi',
            "--check", "log/log-check < /trial/node1.out"))
        self.assertIn("3 passed, 0 failed", text)
        self.assertRegex(text, r"sanitizer: 1 error(, 1 note)?\n.*"
                         r"send-buffer-changed on node1, in count .* times")
        self.assertIn("send_all", (self.folder / "junit.xml").read_text())

    def test_the_hosts_programs_with_asan(self):
        host.require(["ibverbs-providers", "libibverbs-dev"])
        folder = self.folder / "sanitize"
        subprocess.run(["make", "-sB", "CFLAGS=-g -fsanitize=address"],
                       cwd=folder, check=True)
        self.assertIn(f"send_all {folder}/count.c:", self.expect(66, launcher(
            "run", "--sanitize", "--root", "/", "--env",
            "ASAN_OPTIONS=detect_leaks=0", "--", "./count", cwd=folder)))

    def test_open_mpi(self):
        host.require(["ibverbs-providers", "libopenmpi-dev", "openmpi-bin"])
        (self.folder / "prog.c").write_text(_MPI)
        subprocess.run(["mpicc", "-o", "prog", "prog.c"], cwd=self.folder,
                       check=True)
        # The bugs of UCX that the manual tells of
        (known := self.folder / "known").write_text(
            "receive-buffer-written:libuct_ib.so*\n"
            "deregistered-in-flight:libuct_ib.so*\n"
            "freed-in-flight:libuct_ib.so*\n")
        text = self.expect(0, launcher(
            "run", "--sanitize", "--root", "/", "--nodes", "2", "--on", "0",
            "--suppress", known,
            "--", "mpirun", "-H", "node0,node1", "--mca", "pml", "ucx",
            "--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any",
            "-x", "UCX_TLS=rc_v,ud_v,self", "./prog", cwd=self.folder))
        self.assertIn("rank 1 has 126", text)
        self.assertRegex(text, r"sanitizer: (no findings|no errors|\d notes?)")
        self.assertNotIn("no RoCE frame", text)


_ALL = (DeviceOption("shuffle", "5"), DeviceOption("limits", "max_sge=30"))


class Traffic(Clean):
    # It WRITEs over an atomic's target, and counts on this NIC's order.
    broken_rules = ("missing-fence",)


class Migration(Traffic, test_migration.Migration):
    config = watched(test_migration.Migration.config, *_ALL)

    def test_newer_verbs_carry_on(self):
        """It never polls a CQ that ignores overruns."""
        self.broken_rules += ("queue-overflow",)
        super().test_newer_verbs_carry_on()

    def migrate(self):
        """Findings do not migrate."""
        source = super().migrate()
        self.assertEqual([it for it in source.get("findings")
                          if it["severity"] == "error"
                          and it["rule"] not in self.broken_rules], [])
        return source


class Snapshot(Traffic, test_snapshot.Snapshot):
    config = watched(test_snapshot.Snapshot.config, *_ALL)
