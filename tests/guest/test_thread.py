# SPDX-License-Identifier: GPL-2.0-or-later
"""The NIC in its own thread, as under KVM. `test slow tsan` runs the rest."""

from rxe_flush.vm.config import RXE_FLUSH, STOCK

from . import test_migration, verbs
from .harness import guests, threaded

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
