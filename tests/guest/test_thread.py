# SPDX-License-Identifier: GPL-2.0-or-later
"""The NIC in its own thread, as under KVM. `test slow tsan` runs the rest."""

import os
import select
from concurrent import futures

from rxe_flush.vm.config import MIB, RXE_FLUSH, STOCK

from . import test_migration, verbs
from .harness import GuestTest, guests, threaded
from .trouble import until

ALONE = threaded(guests(RXE_FLUSH))


class Rules(verbs.Suite, source="rules.c"):
    config = ALONE


class Transfers(verbs.Suite, source="transfers.c"):
    config = ALONE


class States(verbs.Suite, source="states.c"):
    config = ALONE


class Contexts(verbs.Suite, source="contexts.c"):
    config = ALONE
    user = "user"


class StockRules(verbs.Suite, source="rules.c"):
    config = threaded(guests(RXE_FLUSH, provider=STOCK))


class Migration(test_migration.Migration):
    config = threaded(test_migration.Migration.config)


class BigLock(GuestTest):
    config = Migration.config

    def test_reads_are_answered_while_the_monitor_holds_it(self):
        server, client, _ = self.nodes
        command = "ib_read_bw -F -x $RXF_GID -s 64 --run_infinitely"
        server.serve(f"exec {command}")

        def answers():
            return verbs.counters(client, "port_rcv_packets",
                                  group="counters")["port_rcv_packets"]

        before = answers()
        client.start(f"exec {command} node0")
        until(lambda: answers() > before + 1000)
        os.mkfifo(fifo := self.cluster.folder / "fifo")
        with futures.ThreadPoolExecutor() as pool:
            saved = pool.submit(server.qmp, "pmemsave", val=0, size=MIB,
                                filename=str(fifo))
            with fifo.open("rb") as memory:
                select.select([memory], [], [])
                locked_at = answers()
                until(lambda: answers() > locked_at + 10000)
                self.assertFalse(saved.done())
                memory.read()
            saved.result()
