/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What rdma-core's rxe provider lacks or gets wrong, and must do no harm
 */

#include "cases.h"

CASE(stock_provider_is_offered_only_what_it_has)
{
    struct ibv_cq_init_attr_ex init = {
        .cqe = 8, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };

    EQUAL((device.orig_attr.device_cap_flags | device.device_cap_flags_ex) &
          IBV_DEVICE_XRC, 0);
    EQUAL(device.hca_core_clock | device.completion_timestamp_mask |
          device.max_dm_size | device.cq_mod_caps.max_cq_count |
          device.xrc_odp_caps, 0);
    REFUSED(ibv_create_cq_ex(context, &init), EOPNOTSUPP);
}

/* The provider loses the length. Newer ones do not, so either is accepted. */
CASE(stock_inline_list_writes_all_or_nothing)
{
    End *a = PAIR(.inline_size = 64);
    struct ibv_data_buf list[] = { { noise(), 8 }, { noise() + 8, 8 } };
    struct ibv_qp_ex *qp = start_write(a);
    uint32_t length;

    ibv_wr_set_inline_data_list(qp, 2, list);
    OK(ibv_wr_complete(qp));
    EXPECT(a, 0, SUCCESS);
    length = is_zero(a->peer->buf, 16) ? 0 : 16;
    printf("%u bytes arrived\n", length);
    SAME(a->peer->buf, noise(), length);
    CHECK(is_zero(a->peer->buf + 16, 64));
}

/* ibv_post_send() leaves the rkey out, so this must not be taken for a write */
CASE(stock_post_send_cannot_do_atomic_write)
{
    End *a = PAIR();

    OK(post_classic(a, REQUEST(a, .opcode = IBV_WR_ATOMIC_WRITE)));
    EXPECT(a, 0, LOC_QP_OP_ERR);
    CHECK(is_zero(a->peer->buf, 8));
}
