/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Options of a CQ: timestamps, ignoring overruns, and moderation
 */

#include <fcntl.h>

#include "cases.h"

#define LONGEST_US 4095

CASE(timestamp_is_when_the_request_completed)
{
    struct ibv_cq_ex *cq = new_timestamp_cq(7);
    End *a = pair_with_cq(ibv_cq_ex_to_cq(cq));

    EQUAL(device.completion_timestamp_mask, UINT64_MAX);
    for (int round = 0; round < 4; round++) {
        uint64_t before = device_clock(), after, stamp;

        if (round % 2) {
            POST(a, RDMA_READ);
        } else {
            RECEIVE(a);
            RUN(a->peer, SEND, SUCCESS);
        }
        settle();
        after = device_clock();
        OK(ibv_resize_cq(a->cq, 7 + 20 * round));
        stamp = next_timestamp(cq);
        CHECK(before <= stamp && stamp <= after);
    }
}

/* Each reading is bracketed by the guest's clock, so no delay can fail this */
CASE(device_clock_runs_at_its_stated_rate)
{
    double outer = now(), inner, ticks = -(double)device_clock(), seconds;

    inner = now();
    usleep(100000);
    inner = now() - inner;
    ticks += device_clock();
    outer = now() - outer;
    seconds = ticks / (device.hca_core_clock * 1e3);
    CHECK(inner * 0.95 < seconds && seconds < outer * 1.05);
}

CASE(cq_that_ignores_overruns_leaves_its_qp_alive)
{
    End *a = pair_with_cq(new_lossy_cq(3));
    struct ibv_wc wc[16];

    for (int i = 0; i < 12; i++) {
        POST(a, RDMA_WRITE, .local = a->buf + 8 * i,
             .remote = a->remote.addr + 8 * i);
    }
    NO_EVENT();
    SAME(a->peer->buf, noise(), 12 * 8);
    EQUAL(ibv_poll_cq(a->cq, ARRAY_SIZE(wc), wc), a->cq->cqe);
    EQUAL(STATE(a), IBV_QPS_RTS);
    RUN(a, RDMA_READ, SUCCESS);
}

static int moderate(struct ibv_cq *cq, uint16_t count, uint16_t period)
{
    return ibv_modify_cq(cq, &(struct ibv_modify_cq_attr) {
        .attr_mask = IBV_CQ_ATTR_MODERATE, .moderate = { count, period } });
}

/* Returns the nanoseconds from before @count posts until after their event */
static uint64_t time_event(End *a, int count)
{
    uint64_t start = device_clock(), waited;
    struct ibv_cq *cq;
    void *cq_context;

    OK(ibv_req_notify_cq(a->cq, 0));
    for (int i = 0; i < count; i++) {
        POST(a, RDMA_WRITE);
    }
    OK(ibv_get_cq_event(a->cq->channel, &cq, &cq_context));
    waited = device_clock() - start;
    ibv_ack_cq_events(cq, 1);
    for (int i = 0; i < count; i++) {
        EXPECT(a, 0, SUCCESS);
    }
    return waited;
}

CASE(moderated_event_waits_for_its_count_or_its_period)
{
    End *a = pair_with_channel();
    struct ibv_cq *cq = a->cq;

    EQUAL(device.cq_mod_caps.max_cq_period, LONGEST_US);
    EQUAL(moderate(cq, 4, LONGEST_US + 1), EINVAL);
    OK(moderate(cq, 4, LONGEST_US));
    for (int round = 0; round < 10; round++) {
        CHECK(time_event(a, 3) >= LONGEST_US * 1000);
    }
    /* A busy host may delay some events, but not all */
    UNTIL(time_event(a, 4) < LONGEST_US * 1000);
    OK(moderate(cq, 0, 0));
    UNTIL(time_event(a, 1) < LONGEST_US * 1000);
}

/* As --limits gives for a NIC that has none of them */
PART(newer_verbs_are_refused)
{
    struct ibv_cq_init_attr_ex cq = {
        .cqe = 1, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };
    uint8_t *memory;
    int fd = new_dmabuf(PAGE, &memory);

    EQUAL(device.orig_attr.device_cap_flags & IBV_DEVICE_XRC, 0);
    EQUAL(device.completion_timestamp_mask | device.max_dm_size |
          device.cq_mod_caps.max_cq_count, 0);
    REFUSED(ibv_create_cq_ex(context, &cq), EOPNOTSUPP);
    EQUAL(moderate(new_cq(1), 1, 1), EOPNOTSUPP);
    REFUSED(ibv_open_xrcd(context, &(struct ibv_xrcd_init_attr) {
        IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT }),
            EOPNOTSUPP);
    REFUSED(ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr) { .length = 64 }),
            EOPNOTSUPP);
    REFUSED(ibv_reg_dmabuf_mr(pd, 0, PAGE, 0, fd, 0), EOPNOTSUPP);
    EQUAL(ibv_rereg_mr(region(memory, PAGE, 0), IBV_REREG_MR_CHANGE_PD, pd,
                       NULL, 0, 0), IBV_REREG_MR_ERR_CMD);
    EQUAL(errno, EOPNOTSUPP);
}
