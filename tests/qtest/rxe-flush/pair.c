/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Two connected RC QPs, and the requests that most tests need
 */

#include "qemu/osdep.h"

#include "pair.h"

DrvMr rxf_reg_ram(RxfNic *nic, size_t len)
{
    bool flush = le32_to_cpu(drv_query_device(&nic->drv).caps) & RXF_CAP_FLUSH;

    return drv_reg_mr(&nic->drv, 0, rxf_alloc(nic->vm, len), len,
                      DRV_ACCESS_RW | RXF_ACCESS_MW_BIND |
                      (flush ? RXF_ACCESS_FLUSH_GLOBAL : 0));
}

DrvMr rxf_reg_pmem(RxfNic *nic)
{
    return drv_reg_mr(&nic->drv, 0, RXF_PMEM_BASE, RXF_PMEM_SIZE,
                      DRV_ACCESS_RW | DRV_ACCESS_FLUSH);
}

DrvQp *rxf_create_qp(RxfNic *nic)
{
    return drv_create_qp(&nic->drv, (DrvQpInit) { .signal_all = true });
}

static RxfPair connect_pair(RxfNic *from, RxfNic *to, DrvMr remote)
{
    RxfPair pair = { .from = from, .to = to, .remote = remote };

    pair.local = rxf_reg_ram(from, RXF_BUFFER_SIZE);
    pair.requester = rxf_create_qp(from);
    pair.responder = rxf_create_qp(to);
    drv_connect(pair.requester, pair.responder);
    return pair;
}

RxfPair rxf_pair(RxfNic *from, RxfNic *to)
{
    return connect_pair(from, to, rxf_reg_ram(to, RXF_BUFFER_SIZE));
}

RxfPair rxf_pmem_pair(RxfNic *from, RxfNic *to)
{
    return connect_pair(from, to, rxf_reg_pmem(to));
}

DrvWr rxf_wr(const RxfPair *pair, enum rxf_wr_opcode opcode, uint64_t offset,
             uint32_t len)
{
    return (DrvWr) {
        .id = opcode,
        .opcode = opcode,
        .sge = drv_sge(pair->local, 0, len),
        .addr = pair->remote.addr + offset,
        .rkey = pair->remote.key,
    };
}

DrvWr rxf_flush_wr(const RxfPair *pair, uint64_t offset, uint32_t len)
{
    DrvWr wr = rxf_wr(pair, RXF_WR_FLUSH, offset, 0);

    wr.placement = RXF_FLUSH_PERSISTENT;
    wr.length = len;
    return wr;
}

struct rxf_cqe rxf_run(const RxfPair *pair, DrvWr wr, enum rxf_wc_status status)
{
    drv_post_send(pair->requester, wr);
    return drv_expect(pair->requester->send_cq, wr.id, status);
}

void rxf_write(const RxfPair *pair, uint64_t offset, uint32_t len, uint8_t seed)
{
    rxf_fill(pair->from->vm, pair->local.addr, len, seed);
    rxf_run(pair, rxf_wr(pair, RXF_WR_WRITE, offset, len), RXF_WC_SUCCESS);
    g_assert_true(rxf_remote_holds(pair, offset, len, seed));
}

bool rxf_remote_holds(const RxfPair *pair, uint64_t offset, uint32_t len,
                      uint8_t seed)
{
    return rxf_holds(pair->to->vm, pair->remote.addr + offset, len, seed);
}

struct rxf_cqe rxf_wait_with_time(DrvQp *qp, int64_t step)
{
    RxfNic *nic = qp->drv->opaque;
    struct rxf_cqe cqe;

    while (!drv_poll(qp->send_cq, &cqe)) {
        g_assert_true(rxf_keep_waiting());
        rxf_advance(nic->vm, step);
    }
    return cqe;
}

void rxf_assert_no_completion(DrvQp *qp)
{
    RxfNic *nic = qp->drv->opaque;
    struct rxf_cqe cqe;

    rxf_settle(nic->vm);
    g_assert_false(drv_poll(qp->send_cq, &cqe));
}

void rxf_assert_works(RxfNic *nic)
{
    RxfPair pair = rxf_pair(nic, nic);

    rxf_write(&pair, 0, 3000, 1);
}
