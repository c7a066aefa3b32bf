/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The transport rules: how requests fail, and what FLUSH needs.
 * cm.c has the parts of rules 4 and 5 that involve rdma_cm.
 */

#include "cases.h"

#define BOTH (IBV_FLUSH_GLOBAL | IBV_FLUSH_PERSISTENT)

CASE(rule1_all_behind_a_failure_are_flushed_in_order)
{
    End *a = PAIR();

    /* Held up by RNR, so that the rest are queued when the failure comes */
    POST(a, SEND, .id = 1);
    POST(a, RDMA_WRITE, .id = 2, .rkey = BAD_KEY, .flags = 0);
    for (int id = 3; id < 9; id++) {
        POST(a, RDMA_WRITE, .id = id, .flags = id % 2 ? IBV_SEND_SIGNALED : 0);
    }
    RECEIVE(a->peer);
    EXPECT(a, 1, SUCCESS);
    EXPECT(a, 2, REM_ACCESS_ERR);
    for (int id = 3; id < 9; id++) {
        EXPECT(a, id, WR_FLUSH_ERR);
    }
    EQUAL(STATE(a), IBV_QPS_ERR);
    CHECK(is_quiet(a->cq));
}

CASE(rule1_sends_posted_in_error_are_flushed)
{
    End *a = PAIR(.rights = REMOTE_RIGHTS | IBV_ACCESS_FLUSH_GLOBAL);

    RUN(a, RDMA_WRITE, REM_ACCESS_ERR, .rkey = BAD_KEY);
    RUN(a, SEND, WR_FLUSH_ERR, .flags = 0);
    RUN(a, RDMA_READ, WR_FLUSH_ERR);
    RUN(a, FLUSH, WR_FLUSH_ERR, .flags = 0);
    RUN(a, ATOMIC_WRITE, WR_FLUSH_ERR);
    RUN(a, RDMA_WRITE, WR_FLUSH_ERR, .lkey = BAD_KEY);
}

CASE(rule1_receives_posted_in_error_are_flushed)
{
    for (int type = IBV_QPT_RC; type <= IBV_QPT_UD; type++) {
        End *a = PAIR(.type = type);

        RECEIVE(a, .id = 1);
        OK(set_state(a, IBV_QPS_ERR));
        EXPECT(a, 1, WR_FLUSH_ERR);
        CHECK(is_quiet(a->cq));
        RECEIVE(a, .id = 2);
        RECEIVE(a, .id = 3);
        EXPECT(a, 2, WR_FLUSH_ERR);
        EXPECT(a, 3, WR_FLUSH_ERR);
    }
}

CASE(rule2_rings_wrap_in_error)
{
    End *a = PAIR(.depth = 7);

    OK(set_state(a, IBV_QPS_ERR));
    for (int lap = 0; lap < 20; lap++) {
        int count = lap % 2 ? a->cap.max_send_wr : 3;

        for (int i = 0; i < count; i++) {
            POST(a, SEND, .id = 100 * lap + i, .flags = 0);
        }
        for (int i = 0; i < count; i++) {
            EXPECT(a, 100 * lap + i, WR_FLUSH_ERR);
        }
        for (int i = 0; i < count; i++) {
            RECEIVE(a, .id = 100 * lap + i);
        }
        for (int i = 0; i < count; i++) {
            EXPECT(a, 100 * lap + i, WR_FLUSH_ERR);
        }
    }
    CHECK(is_quiet(a->cq));
}

CASE(rule3_bad_lkey_fails_only_its_own_request)
{
    End *a = PAIR(), *b = a->peer;

    POST(a, SEND, .id = 1);
    POST(a, RDMA_WRITE, .id = 2, .remote = a->remote.addr + 8, .lkey = BAD_KEY);
    POST(a, RDMA_WRITE, .id = 3, .remote = a->remote.addr + 16);
    RECEIVE(b);
    EXPECT(a, 1, SUCCESS);
    EXPECT(a, 2, LOC_PROT_ERR);
    EXPECT(a, 3, WR_FLUSH_ERR);
    EXPECT(b, 0, SUCCESS);
    settle();
    SAME(b->buf, noise(), 8);
    CHECK(is_zero(b->buf + 8, 16));
    EQUAL(STATE(b), IBV_QPS_RTS);
}

CASE(rule3_short_receive_is_a_length_error)
{
    End *a = PAIR(), *b = a->peer;

    RECEIVE(b, .id = 1, .length = 8);
    RECEIVE(b, .id = 2, .length = 1500);
    RECEIVE(b, .id = 3);
    POST(a, SEND, .id = 1);
    POST(a, SEND, .id = 2, .length = 1501);
    POST(a, RDMA_WRITE, .id = 3, .remote = a->remote.addr + 2000);
    EXPECT(b, 1, SUCCESS);
    EXPECT(b, 2, LOC_LEN_ERR);
    EXPECT(b, 3, WR_FLUSH_ERR);
    EXPECT(a, 1, SUCCESS);
    EXPECT(a, 2, REM_INV_REQ_ERR);
    EXPECT(a, 3, WR_FLUSH_ERR);
    CHECK(is_zero(b->buf + 1500, 1000));
}

CASE(rule3_bad_receive_key_is_a_protection_error)
{
    End *a = PAIR();

    RECEIVE(a->peer, .lkey = BAD_KEY);
    RUN(a, SEND, REM_OP_ERR);
    EXPECT(a->peer, 0, LOC_PROT_ERR);
}

CASE(rule3_local_buffers_are_checked)
{
    End *a = PAIR();
    struct ibv_mr *read_only = region(a->buf, PAGE, 0);

    memset(a->peer->buf, 1, 8);
    RUN(a, RDMA_READ, LOC_PROT_ERR, .lkey = read_only->lkey);
    SAME(a->buf, noise(), 8);
    join(a, a->peer);
    RUN(a, ATOMIC_FETCH_AND_ADD, LOC_PROT_ERR, .lkey = read_only->lkey,
        .operand = 1);
    /* It fails only when the answer comes, so the peer has executed it */
    EQUAL(a->peer->buf[0], 2);
    SAME(a->buf, noise(), 8);
    join(a, a->peer);
    RUN(a, RDMA_WRITE, SUCCESS, .lkey = read_only->lkey, .length = PAGE);
    RUN(a, RDMA_WRITE, LOC_PROT_ERR, .lkey = read_only->lkey,
        .length = PAGE + 1);
}

CASE(rule3_nothing_runs_behind_a_remote_failure)
{
    End *a = PAIR(), *b = a->peer;

    POST(a, SEND, .id = 1, .length = 0);
    POST(a, RDMA_READ, .id = 2, .rkey = BAD_KEY);
    POST(a, ATOMIC_FETCH_AND_ADD, .id = 3, .operand = 1);
    POST(a, RDMA_WRITE, .id = 4);
    RECEIVE(b);
    EXPECT(a, 1, SUCCESS);
    EXPECT(a, 2, REM_ACCESS_ERR);
    EXPECT(a, 3, WR_FLUSH_ERR);
    EXPECT(a, 4, WR_FLUSH_ERR);
    settle();
    CHECK(is_zero(b->buf, 8));
}

CASE(rule3_no_bind_runs_behind_a_failure)
{
    End *a = PAIR(), *other = PAIR();
    uint32_t rkey;

    POST(a, SEND, .id = 1);
    POST(a, RDMA_WRITE, .id = 2, .rkey = BAD_KEY);
    rkey = post_bind(a, MADE(ibv_alloc_mw(pd, IBV_MW_TYPE_1)),
        (struct ibv_mw_bind_info) { a->mr, (uintptr_t)a->buf, 8,
                                    IBV_ACCESS_REMOTE_READ });
    RECEIVE(a->peer);
    EXPECT(a, 1, SUCCESS);
    EXPECT(a, 2, REM_ACCESS_ERR);
    EXPECT(a, 0, WR_FLUSH_ERR);
    RUN(other, RDMA_READ, REM_ACCESS_ERR, .rkey = rkey,
        .remote = (uintptr_t)a->buf);
}

static unsigned rights_for(int placement)
{
    return (placement & IBV_FLUSH_GLOBAL ? IBV_ACCESS_FLUSH_GLOBAL : 0) |
           (placement & IBV_FLUSH_PERSISTENT ? IBV_ACCESS_FLUSH_PERSISTENT : 0);
}

static void aim_at(End *end, struct ibv_mr *mr)
{
    end->remote.addr = (uintptr_t)mr->addr;
    end->remote.rkey = mr->rkey;
}

CASE(rule4_flush_needs_each_right_on_qp_and_mr)
{
    uint8_t *pmem = map_file(DAX, 0, HUGE_PAGE);
    End *a = PAIR(), *b = a->peer;

    for (int on_mr = 0; on_mr <= BOTH; on_mr++) {
        struct ibv_mr *mr = region(pmem, PAGE, MR_RIGHTS | rights_for(on_mr));

        for (int on_qp = 0; on_qp <= BOTH; on_qp++) {
            b->options.rights = REMOTE_RIGHTS | rights_for(on_qp);
            for (int asked = 1; asked <= BOTH; asked++) {
                aim_at(join(a, b), mr);
                POST(a, FLUSH, .id = on_mr * 100 + on_qp * 10 + asked,
                     .placement = asked);
                expect_at(HERE, a, on_mr * 100 + on_qp * 10 + asked,
                          asked & ~on_qp ? IBV_WC_REM_INV_REQ_ERR :
                          asked & ~on_mr ? IBV_WC_REM_ACCESS_ERR :
                          IBV_WC_SUCCESS);
            }
        }
    }
}

CASE(rule4_flush_checks_its_range_unless_of_the_whole_mr)
{
    End *a = PAIR(.rights = IBV_ACCESS_FLUSH_GLOBAL, .size = PAGE);

    EQUAL(RUN(a, FLUSH, SUCCESS, .length = PAGE).opcode, IBV_WC_FLUSH);
    RUN(a, FLUSH, SUCCESS, .length = 0);
    RUN(a, FLUSH, SUCCESS, .length = MIB, .level = IBV_FLUSH_MR);
    RUN(a, FLUSH, REM_ACCESS_ERR, .length = PAGE + 1);
    join(a, a->peer);
    RUN(a, FLUSH, REM_ACCESS_ERR, .length = 0, .rkey = BAD_KEY);
}

CASE(rule4_flush_with_no_placement_is_invalid)
{
    End *a = PAIR(.rights = IBV_ACCESS_FLUSH_GLOBAL);

    RUN(a, FLUSH, REM_INV_REQ_ERR, .placement = 0);
}

CASE(rule5_capability_bits_are_set_and_true)
{
    End *a = PAIR(.rights = REMOTE_RIGHTS | IBV_ACCESS_FLUSH_GLOBAL);

    EQUAL(device.device_cap_flags_ex & (CAP_FLUSH | CAP_ATOMIC_WRITE),
          CAP_FLUSH | CAP_ATOMIC_WRITE);
    EQUAL(RUN(a, ATOMIC_WRITE, SUCCESS).opcode, IBV_WC_ATOMIC_WRITE);
    RUN(a, FLUSH, SUCCESS);
    SAME(a->peer->buf, noise(), 8);
}

PART(flush_off_is_a_nic_without_flush)
{
    End *a = PAIR();

    EQUAL(device.device_cap_flags_ex & (CAP_FLUSH | CAP_ATOMIC_WRITE),
          CAP_ATOMIC_WRITE);
    for (int placement = 1; placement <= BOTH; placement++) {
        REFUSED(ibv_reg_mr(pd, a->buf, PAGE, MR_RIGHTS | rights_for(placement)),
                EOPNOTSUPP);
    }
    RUN(a, ATOMIC_WRITE, SUCCESS);
    CHECK(!ibv_qp_to_qp_ex(a->qp)->wr_flush);
}

CASE(rule6_ram_cannot_be_registered_as_persistent)
{
    uint8_t *pmem = map_file(DAX, 0, 2 * HUGE_PAGE);
    unsigned rights = MR_RIGHTS | IBV_ACCESS_FLUSH_PERSISTENT;

    REFUSED(ibv_reg_mr(pd, map_memory(PAGE), PAGE, rights), EINVAL);
    MADE(mmap(pmem + HUGE_PAGE, HUGE_PAGE, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    region(pmem, HUGE_PAGE, rights);
    REFUSED(ibv_reg_mr(pd, pmem, HUGE_PAGE + 1, rights), EINVAL);
}

/* Returns the end whose peer has @memory, which starts as zeros */
static End *pair_on_pmem(uint8_t **memory)
{
    End *a = PAIR(.rights = REMOTE_RIGHTS | FLUSH_RIGHTS);

    *memory = memset(map_file(DAX, 0, HUGE_PAGE), 0, 2 * PAGE);
    aim_at(a, region(*memory, 2 * PAGE, MR_RIGHTS | FLUSH_RIGHTS));
    return a;
}

/* The host reads how much is not durable at each step */
PART(write_and_flush_in_steps)
{
    uint8_t *pmem;
    End *a = pair_on_pmem(&pmem);

    RUN(a, FLUSH, SUCCESS, .placement = BOTH, .level = IBV_FLUSH_MR);
    hand_over();
    RUN(a, RDMA_WRITE, SUCCESS, .length = 2 * PAGE);
    RUN(a, FLUSH, SUCCESS, .length = 2 * PAGE);
    hand_over();
    RUN(a, FLUSH, SUCCESS, .length = 2 * PAGE,
        .placement = IBV_FLUSH_PERSISTENT);
    hand_over();
    SAME(pmem, noise(), 2 * PAGE);
}

/* Data, a FLUSH and then a flag, with no fence */
static void post_commit(End *a)
{
    POST(a, RDMA_WRITE, .flags = 0, .length = PAGE);
    POST(a, FLUSH, .id = 1, .length = PAGE, .placement = IBV_FLUSH_PERSISTENT);
    POST(a, ATOMIC_WRITE, .id = 2, .remote = a->remote.addr + PAGE);
}

PART(commit_with_a_sync_of_half_a_second)
{
    uint8_t *pmem;
    End *a = pair_on_pmem(&pmem);
    double start = now();

    post_commit(a);
    UNTIL(!is_zero(pmem + PAGE, 8));
    CHECK(now() - start > 0.45);
    EXPECT(a, 1, SUCCESS);
    EXPECT(a, 2, SUCCESS);
}

PART(commit_with_a_failing_sync)
{
    uint8_t *pmem;
    End *a = pair_on_pmem(&pmem);

    post_commit(a);
    EXPECT(a, 1, REM_OP_ERR);
    EXPECT(a, 2, WR_FLUSH_ERR);
    settle();
    CHECK(is_zero(pmem + PAGE, 8));
}

PART(volatile_nvdimm_is_refused)
{
    uint8_t *memory = map_file(DAX, 0, HUGE_PAGE);

    region(memory, PAGE, MR_RIGHTS | IBV_ACCESS_FLUSH_GLOBAL);
    REFUSED(ibv_reg_mr(pd, memory, PAGE, MR_RIGHTS | FLUSH_RIGHTS), EINVAL);
}

CASE(rule8_only_a_completion_frees_slots)
{
    End *a = PAIR();

    for (uint32_t i = 1; i < a->cap.max_send_wr; i++) {
        POST(a, RDMA_WRITE, .flags = 0);
    }
    RUN(a, RDMA_WRITE, SUCCESS);
    for (uint32_t i = 0; i < a->cap.max_send_wr; i++) {
        POST(a, RDMA_WRITE, .flags = 0);
    }
    settle();
    EQUAL(TRY_POST(a, RDMA_WRITE), ENOMEM);
}

CASE(rule9_an_error_has_only_the_promised_fields)
{
    End *a = PAIR();
    struct ibv_wc wc[2];

    RECEIVE(a, .id = 1);
    wc[0] = RUN(a, RDMA_WRITE, REM_ACCESS_ERR, .rkey = BAD_KEY);
    wc[1] = EXPECT(a, 1, WR_FLUSH_ERR);
    for (int i = 0; i < 2; i++) {
        EQUAL(wc[i].qp_num, a->qp->qp_num);
        EQUAL(wc[i].opcode & wc[i].byte_len & wc[i].wc_flags, UINT32_MAX);
    }
}

/* A SEND that has no receive yet keeps the requests behind it together */
static void hold_back(End *a)
{
    POST(a, SEND, .flags = 0, .length = 0);
}

CASE(rule7_a_write_overtakes_a_read_unless_it_is_fenced)
{
    for (int fenced = 0; fenced < 2; fenced++) {
        End *a = PAIR();

        hold_back(a);
        POST(a, RDMA_READ, .id = 1, .local = a->buf + 8);
        POST(a, RDMA_WRITE, .flags = fenced ? IBV_SEND_FENCE : 0);
        RECEIVE(a->peer);
        EXPECT(a, 1, SUCCESS);
        EQUAL(is_zero(a->buf + 8, 8), fenced);
    }
}

CASE(rule10_the_responder_limits_reads)
{
    End *a = join(new_end(OPTIONS()), new_end(OPTIONS(.rd_atomic = 2)));

    hold_back(a);
    for (int id = 1; id <= 3; id++) {
        POST(a, RDMA_READ, .id = id);
    }
    RECEIVE(a->peer);
    EXPECT(a, 1, SUCCESS);
    EXPECT(a, 2, SUCCESS);
    EXPECT(a, 3, REM_INV_REQ_ERR);
}
