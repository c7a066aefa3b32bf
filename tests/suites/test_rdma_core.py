# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core's tests again, with the stock provider."""

from guest import stock, test_rdma_core
from rxe_flush.vm.config import STOCK


class Stock(test_rdma_core.Suite, stock.StockTest, provider=STOCK):
    pass
