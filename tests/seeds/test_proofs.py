# SPDX-License-Identifier: GPL-2.0-or-later
"""RXE_FLUSH_REPEATS sets how often each run is repeated."""

import os
import subprocess

from guest import crash_support, races
from guest.harness import launcher
from guest.seed_support import PINGPONG, SeedTest, digest_of, on_one_core
from rxe_flush import host

_REPEATS = int(os.environ.get("RXE_FLUSH_REPEATS", 100))
_MPI = r"""
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, sum;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d has %d at %.9f\n", rank, sum, MPI_Wtime());
    return MPI_Finalize();
}
"""
# One process replicates a log, while another writes further into the pmem.
_WRITERS = """
bw="ib_write_bw -F -x $RXF_GID -n 5 -s 1048576 -p 7"
if [ $RXF_NODE = 0 ]; then
    $bw --mmap=/dev/dax0.0 --mmap-offset=16777216 > /dev/null &
    ./log-target
else
    ./log-writer node0 5 &
    until $bw node0 > /dev/null; do sleep 0.01; done; wait
fi
"""


class Repeats(SeedTest):
    def assertRepeats(self, run):
        """Every other run has one core."""
        first = run()
        for number in range(1, _REPEATS):
            options = {"preexec_fn": on_one_core} if number % 2 else {}
            self.assertEqual(run(**options), first, f"run {number}")
        return first

    def test_nodes_rails_cpus_and_faults(self):
        self.assertRepeats(lambda **options: self.everything(
            "--nodes", "3", "--on", "0,1", "--rails", "2", "--cpus", "2",
            "--seed", "7", "--disturb", "all", "--fault",
            "drop=5%,jitter=20us", "--", "sh", "-c", PINGPONG, **options))

    def test_mpi_through_ssh_in_the_hosts_root(self):
        host.require(["ibverbs-providers", "libopenmpi-dev", "openmpi-bin",
                      "openssh-client"])
        subprocess.run(["mpicc", "-o", "prog", "-xc", "-"], input=_MPI,
                       text=True, cwd=self.folder, check=True)
        output, *_ = self.assertRepeats(lambda **options: self.everything(
            "--root", "/", "--nodes", "2", "--on", "0", "--seed", "7", "--",
            *"mpirun -H node0,node1 --mca pml ucx --mca pml_ucx_tls any --mca "
            "pml_ucx_devices any -x UCX_TLS=rc_v,ud_v,self ./prog".split(),
            **options))
        self.assertIn(b"rank 1 has 1", output)

    def test_pytest_case_that_partitions_and_reboots(self):
        host.require(["python3-pytest"])
        self.assertRepeats(self.failover)

    def test_crash_test_with_several_writers(self):
        crash_support.install_logs(self.share)

        def run(**options):
            result = launcher(
                "crash-test", "--seed", "3", "--share", self.share,
                "--pmem-size", "32M", "--points", "3", "--workload", _WRITERS,
                "--check", crash_support.CHECK, **options)
            self.assertEnded(result, 0)
            return result.stdout, digest_of(result.stderr.decode())

        self.assertRepeats(run)


class Races(SeedTest):
    def explore(self, twin, name):
        return launcher("explore", *self.install_races(), "--", "./races",
                        twin, name)

    def test_nearly_all_are_found_and_repeat(self):
        missed = [name for name in races.NAMES
                  if b"to repeat it:" not in
                  self.explore("wrong", name).stdout]
        self.assertLessEqual(len(missed), 2, missed)

    def test_no_right_twin_fails(self):
        for name in races.NAMES:
            with self.subTest(name):
                self.assertEqual(self.explore("right", name).stdout,
                                 b"seeds: 200 passed, 0 failed\n")
