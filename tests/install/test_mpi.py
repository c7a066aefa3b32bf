# SPDX-License-Identifier: GPL-2.0-or-later
"""An MPI program that the host built, run as the manual says."""

from rxe_flush import host
from rxe_flush.paths import ROOT, cache_dir
from rxe_flush_dev.testing import manual

from .support import InstallTest

_PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>

int main(void)
{
    static int numbers[1 << 18];
    int rank;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    numbers[200000] = 20 + rank;
    MPI_Allreduce(MPI_IN_PLACE, numbers, 1 << 18, MPI_INT, MPI_SUM,
                  MPI_COMM_WORLD);
    printf("rank %d has %d\n", rank, numbers[200000]);
    return MPI_Finalize();
}
"""


class Mpi(InstallTest):
    def test_over_rdma_and_over_tcp(self):
        host.require(["ibverbs-providers", "libopenmpi-dev", "openmpi-bin"])
        self.env["RXE_FLUSH_CACHE"] = str(cache_dir())
        (self.folder / "rxe-flush").symlink_to(ROOT / "rxe-flush")
        (self.folder / "prog.c").write_text(_PROGRAM)
        for script, rdma in (
                (manual.block("testing.md", "mpicc"), True),
                ("./rxe-flush run --root / --nodes 2 --on 0 -- mpirun -H "
                 "node0,node1 --mca pml ob1 --mca btl tcp,self ./prog",
                 False)):
            output = self.sh(script)
            self.assertIn("rank 0 has 41", output)
            self.assertIn("rank 1 has 41", output)
            self.assertEqual("no RoCE frame" not in output, rdma, output)
