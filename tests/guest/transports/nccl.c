/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * In the style of NCCL, for the program that loads libibverbs by dlopen()
 */

#include "transports.h"

TWINS(nccl_fifo, "A FIFO entry is rebuilt in place while the WRITE of the "
      "last one, which was not inline, may still read it.")
{
    enum { ENTRY = 64, ENTRIES = 8 };
    End *a = PAIR(.inline_size = ENTRY);

    for (int i = 0; i < ENTRIES; i++) {
        memset(a->buf, i + 1, ENTRY);
        POST(a, RDMA_WRITE, .length = ENTRY,
             .remote = a->remote.addr + i * ENTRY,
             .flags = wrong ? 0 : IBV_SEND_INLINE);
    }
    RECEIVE(a->peer, .length = 0);
    POST(a, RDMA_WRITE_WITH_IMM, .length = 0);
    REAP(a->cq);
    REAP(a->peer->cq);
    for (int i = 0; i < ENTRIES; i++) {
        INTACT(is_filled(a->peer->buf + i * ENTRY, i + 1, ENTRY));
    }
}

TWINS(nccl_relaxed_flag, "A flag is taken to mean that the WRITE before it has "
      "landed, in a region with relaxed ordering.")
{
    enum { DATA = 2 * PAGE };
    End *a = PAIR();
    uint8_t *target = map_memory(DATA + PAGE);
    struct ibv_mr *mr = region(target, DATA + PAGE, MR_RIGHTS |
                               (wrong ? IBV_ACCESS_RELAXED_ORDERING : 0));

    for (int step = 1; step <= 16; step++) {
        memset(a->buf, step, DATA + 1);
        POST(a, RDMA_WRITE, .length = DATA, .remote = (uintptr_t)target,
             .rkey = mr->rkey, .flags = 0);
        POST(a, RDMA_WRITE, .length = 1, .remote = (uintptr_t)target + DATA,
             .rkey = mr->rkey);
        UNTIL(__atomic_load_n(target + DATA, __ATOMIC_ACQUIRE) == step);
        INTACT(is_filled(target, step, DATA));
        REAP(a->cq);
    }
}

TWINS(nccl_early_dereg, "A buffer is deregistered when the first of the two "
      "QPs that send it has completed.")
{
    End *a = PAIR(), *b = PAIR();
    uint8_t *data = memset(map_memory(PAGE), 7, PAGE);
    struct ibv_mr *mr = region(data, PAGE, 0);

    POST(a, SEND, .local = data, .length = PAGE, .lkey = mr->lkey);
    POST(b, SEND, .local = data, .length = PAGE, .lkey = mr->lkey);
    INTACT(is_filled(take(a->peer), 7, PAGE));
    REAP(a->cq);
    if (wrong) {
        OK(ibv_dereg_mr(mr));
    }
    RECEIVE(b->peer);
    if (REAP(b->cq).status == IBV_WC_SUCCESS) {
        REAP(b->peer->cq);
    }
    if (!wrong) {
        OK(ibv_dereg_mr(mr));
    }
    INTACT(is_filled(b->peer->buf, 7, PAGE));
}
