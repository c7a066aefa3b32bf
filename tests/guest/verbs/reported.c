/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Bugs from public reports, each rebuilt from its description, with its fix.
 * Where one was a race, the program here takes the unlucky order.
 */

#include <poll.h>

#include "twins.h"

static void sleep_on(struct ibv_cq *cq)
{
    poll(&(struct pollfd) { cq->channel->fd, POLLIN, 0 }, 1, 60);
}

static void drain(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    while (ibv_poll_cq(cq, 1, &wc) > 0) {
        continue;
    }
}

/* github.com/kvcache-ai/Mooncake/pull/1567: all messages share one buffer */
TWINS(mooncake, "send-buffer-changed")
{
    End *a = PAIR();

    for (int i = 0; i < 4; i++) {
        char *slot = (char *)a->buf + (wrong ? 0 : 64 * i);

        RECEIVE(a->peer, .local = a->peer->buf + 64 * i, .length = 64);
        snprintf(slot, 64, "notification %d", i);
        POST(a, SEND, .id = i, .local = slot, .length = 64);
    }
    for (int i = 0; i < 4; i++) {
        EXPECT(a, i, SUCCESS);
    }
}

/* github.com/PaddlePaddle/FastDeploy/pull/8091: posting outruns polling */
TWINS(fastdeploy, "queue-overflow")
{
    End *a = PAIR(.depth = 8);

    for (int i = 0; i < 24; i++) {
        if (i >= 8 && (!wrong || i % 2)) {
            EXPECT(a, 0, SUCCESS);
        }
        TRY_POST(a, RDMA_WRITE);
    }
}

/* github.com/ROCm/rccl/pull/1374: a request has three completions, not two */
TWINS(rccl, "cq-overrun")
{
    End *a = pair_with_cq(new_cq((wrong ? 2 : 3) * 4));

    for (int i = 0; i < 4; i++) {
        RECEIVE(a, .length = 0);
        POST(a, RDMA_WRITE);
        POST(a, RDMA_WRITE);
        RUN(a->peer, RDMA_WRITE_WITH_IMM, SUCCESS, .length = 0);
    }
    settle();
}

/* github.com/ofi-cray/libfabric-cray/issues/1350: a cache outlives munmap */
TWINS(libfabric_cray, "stale-key")
{
    End *a = PAIR();
    uint8_t *memory = map_memory(PAGE);
    struct ibv_mr *cached = NULL;

    for (int round = 0; round < 2; round++) {
        cached = wrong && cached ? cached : region(memory, PAGE, MR_RIGHTS);
        RUN(a, RDMA_READ, SUCCESS, .remote = (uintptr_t)memory,
            .rkey = cached->rkey);
        replace_memory(memory, PAGE);
    }
}

/* github.com/openucx/ucx/issues/7215: the fence is on the get, not the put */
TWINS(ucx, "missing-fence")
{
    End *a = PAIR();

    POST(a, RDMA_READ, .flags = IBV_SEND_FENCE);
    RUN(a, RDMA_WRITE, SUCCESS, .local = a->buf + 64,
        .flags = IBV_SEND_SIGNALED | (wrong ? 0 : IBV_SEND_FENCE));
}

/* github.com/apache/brpc/issues/3415: of two CQs, one is not polled again */
TWINS(brpc, "lost-wakeup")
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(context);
    End *sender = pair_with_cq(cq_on(channel));
    End *receiver = pair_with_cq(cq_on(channel));

    RECEIVE(receiver);
    drain(receiver->cq);
    drain(sender->cq);
    RUN(receiver->peer, SEND, SUCCESS,
        .flags = IBV_SEND_SIGNALED | IBV_SEND_SOLICITED);
    OK(ibv_req_notify_cq(receiver->cq, 1));
    OK(ibv_req_notify_cq(sender->cq, 0));
    drain(sender->cq);
    if (!wrong) {
        drain(receiver->cq);
    }
    sleep_on(sender->cq);
}

/* github.com/ofiwg/libfabric/issues/795: the CQ is not armed at first */
TWINS(libfabric, "lost-wakeup")
{
    End *a = pair_with_cq(cq_on(ibv_create_comp_channel(context)));

    if (!wrong) {
        OK(ibv_req_notify_cq(a->cq, 0));
    }
    POST(a, RDMA_WRITE);
    settle();
    sleep_on(a->cq);
}

/* github.com/linux-rdma/perftest/issues/137: one poll for each event */
TWINS(perftest, "lost-wakeup")
{
    End *a = pair_with_cq(cq_on(ibv_create_comp_channel(context)));
    struct ibv_wc wc[4];
    struct ibv_cq *cq;
    void *ignored;

    OK(ibv_req_notify_cq(a->cq, 0));
    for (int i = 0; i < 8; i++) {
        POST(a, RDMA_WRITE);
    }
    settle();
    OK(ibv_get_cq_event(a->cq->channel, &cq, &ignored));
    OK(ibv_req_notify_cq(cq, 0));
    EQUAL(ibv_poll_cq(cq, 4, wc), 4);
    if (!wrong) {
        drain(cq);
    }
    sleep_on(cq);
}

/*
 * github.com/deepseek-ai/DeepEP/pull/310: a word is cleared while the peer's
 * WRITE to it may be on its way. No rule covers the target of a WRITE.
 */
TWINS(deepep, "")
{
    End *a = PAIR();

    POST(a, RDMA_WRITE);
    if (!wrong) {
        EXPECT(a, 0, SUCCESS);
    }
    memset(a->peer->buf, 0, DEFAULT_LENGTH);
    settle();
}

/* github.com/quiver-team/quiver-feature/issues/25: 16 READs, without asking */
PART(quiver)
{
    PAIR(.rd_atomic = getenv("WRONG") ? 16 : device.orig_attr.max_qp_rd_atom);
}
