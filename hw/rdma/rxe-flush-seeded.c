/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the registers of a context's page that only a seeded run has
 */

#include "qemu/osdep.h"

#include "hw/rdma/rxe-flush-abi.h"
#include "hw/rdma/rxe-flush-seeded.h"

/* As --disturb has them */
static const char *const names[RXF_NUM_PREEMPT_POINTS] = {
    [RXF_BEFORE_POST_SEND] = "before-post_send",
    [RXF_AFTER_POST_SEND] = "after-post_send",
    [RXF_BEFORE_POST_RECV] = "before-post_recv",
    [RXF_AFTER_POST_RECV] = "after-post_recv",
    [RXF_AFTER_POLL] = "after-poll_cq",
    [RXF_AFTER_EMPTY_POLL] = "after-empty-poll_cq",
    [RXF_BEFORE_ARM] = "before-req_notify_cq",
    [RXF_AFTER_ARM] = "after-req_notify_cq",
    [RXF_AFTER_CQ_EVENT] = "after-get_cq_event",
    [RXF_AFTER_ASYNC_EVENT] = "after-get_async_event",
    [RXF_AFTER_CREATE_QP] = "after-create_qp",
    [RXF_BEFORE_MODIFY_QP] = "before-modify_qp",
    [RXF_AFTER_MODIFY_QP] = "after-modify_qp",
    [RXF_BEFORE_DESTROY_QP] = "before-destroy_qp",
    [RXF_AFTER_DESTROY_QP] = "after-destroy_qp",
    [RXF_BEFORE_DESTROY_CQ] = "before-destroy_cq",
    [RXF_AFTER_REG_MR] = "after-reg_mr",
    [RXF_BEFORE_DEREG_MR] = "before-dereg_mr",
    [RXF_AFTER_DEREG_MR] = "after-dereg_mr",
};

uint32_t rxf_seeded_read(hwaddr offset)
{
    hwaddr point = (offset % RXF_CONTEXT_SIZE - RXF_CONTEXT_PREEMPT(0)) / 4;

    if (offset % RXF_CONTEXT_SIZE == RXF_CONTEXT_SEEDED) {
        return true;
    }
    return point < ARRAY_SIZE(names)
           ? lockstep_disturb(DISTURB_THREAD, names[point]) : 0;
}

void rxf_seeded_write(hwaddr offset, uint64_t value)
{
    if (offset % RXF_CONTEXT_SIZE == RXF_CONTEXT_POLLING) {
        lockstep_cpu_polled(value);
    } else {
        lockstep_device_event();
    }
}
