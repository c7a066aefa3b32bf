/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Verbs that fail on demand. The host sets the fault before each part.
 */

#include "verbs/cases.h"

PART(third_registration)
{
    uint8_t *memory = map_memory(PAGE);

    MADE(ibv_reg_mr(pd, memory, PAGE, 0));
    MADE(ibv_reg_mr(pd, memory, PAGE, 0));
    REFUSED(ibv_reg_mr(pd, memory, PAGE, 0), ENOMEM);
    MADE(ibv_reg_mr(pd, memory, PAGE, 0));
}

PART(first_qp)
{
    struct ibv_qp_init_attr_ex attr = qp_init_attr(OPTIONS(.cq = new_cq(1)));

    REFUSED(ibv_create_qp_ex(context, &attr), ENOMEM);
    MADE(ibv_create_qp_ex(context, &attr));
}

PART(first_change_of_state)
{
    End *a = new_end(OPTIONS());
    struct ibv_qp_attr attr;
    int mask = transition_attr(a, IBV_QPS_INIT, &attr);

    EQUAL(ibv_modify_qp(a->qp, &attr, mask), EINVAL);
    EQUAL(STATE(a), IBV_QPS_RESET);
    OK(ibv_modify_qp(a->qp, &attr, mask));
}

/* The fault comes when the QP exists already */
PART(second_send)
{
    End *a = PAIR();
    struct ibv_send_wr *bad, list[3];

    for (size_t i = 0; i < ARRAY_SIZE(list); i++) {
        list[i] = (struct ibv_send_wr) {
            .wr_id = i, .next = i + 1 < ARRAY_SIZE(list) ? &list[i + 1] : NULL,
            .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED,
        };
    }
    hand_over();
    EQUAL(ibv_post_send(a->qp, list, &bad), ENOMEM);
    CHECK(bad == &list[1]);
    EXPECT(a, 0, SUCCESS);
    CHECK(is_quiet(a->cq));
    OK(ibv_post_send(a->qp, bad, &bad));
    EXPECT(a, 1, SUCCESS);
    EXPECT(a, 2, SUCCESS);
}

PART(first_receive)
{
    End *a = PAIR();

    EQUAL(TRY_RECEIVE(a->peer, .id = 1), ENOMEM);
    RECEIVE(a->peer, .id = 2);
    RUN(a, SEND, SUCCESS);
    EXPECT(a->peer, 2, SUCCESS);
}

PART(second_write_completes_in_error)
{
    End *a = PAIR();

    RUN(a, RDMA_WRITE, SUCCESS);
    RUN(a, RDMA_READ, SUCCESS);
    RUN(a, RDMA_WRITE, REM_ACCESS_ERR);
    RUN(a, RDMA_READ, WR_FLUSH_ERR);
}
