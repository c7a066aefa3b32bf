/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Holds resources until its input ends
 *
 *     hold qps N       connected to each other, and idle after one WRITE each
 *     hold mib N       registered; prints the seconds that that took
 */

#include <string.h>

#include "bench.h"

static void connect_qp(struct ibv_qp *qp, uint32_t peer)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
        .port_num = 1,
        .path_mtu = IBV_MTU_4096,
        .dest_qp_num = peer,
        .ah_attr = { .is_global = 1, .port_num = 1, .grh.hop_limit = 1 },
        .timeout = 14,
        .retry_cnt = 7,
    };

    MUST(!ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid));
    MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX |
                        IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    attr.qp_state = IBV_QPS_RTR;
    MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
                        IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER |
                        IBV_QP_MAX_DEST_RD_ATOMIC));
    attr.qp_state = IBV_QPS_RTS;
    MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN |
                        IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MAX_QP_RD_ATOMIC));
}

static void use_once(struct ibv_qp *qp)
{
    struct ibv_send_wr wr = {
        .opcode = IBV_WR_RDMA_WRITE,
        .send_flags = IBV_SEND_SIGNALED,
    };
    struct ibv_send_wr *bad;
    struct ibv_wc wc;

    MUST(!ibv_post_send(qp, &wr, &bad));
    while (ibv_poll_cq(qp->send_cq, 1, &wc) == 0) {
        continue;
    }
    MUST(wc.status == IBV_WC_SUCCESS);
}

static void hold_qps(struct ibv_pd *pd, long count)
{
    struct ibv_cq *cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
    struct ibv_qp_init_attr attr = {
        .qp_type = IBV_QPT_RC,
        .send_cq = cq,
        .recv_cq = cq,
        .cap = { .max_send_wr = 1 },
    };

    MUST(cq);
    for (long i = 0; i < count; i += 2) {
        struct ibv_qp *a = ibv_create_qp(pd, &attr);
        struct ibv_qp *b = ibv_create_qp(pd, &attr);

        MUST(a && b);
        connect_qp(a, b->qp_num);
        connect_qp(b, a->qp_num);
        use_once(a);
        use_once(b);
    }
}

/* Small pages are the costly case */
static void hold_memory(struct ibv_pd *pd, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    double start;

    MUST(memory != MAP_FAILED && !madvise(memory, size, MADV_NOHUGEPAGE));
    MUST(!madvise(memory, size, MADV_POPULATE_WRITE));
    start = seconds_now();
    MUST(ibv_reg_mr(pd, memory, size, IBV_ACCESS_LOCAL_WRITE));
    printf("%f\n", seconds_now() - start);
}

int main(int argc, char **argv)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context;
    struct ibv_pd *pd;

    if (argc != 3) {
        errx(EXIT_FAILURE, "usage: hold qps|mib N");
    }
    MUST(devices && devices[0]);
    MUST(context = ibv_open_device(devices[0]));
    MUST(pd = ibv_alloc_pd(context));
    if (!strcmp(argv[1], "qps")) {
        hold_qps(pd, atol(argv[2]));
    } else {
        hold_memory(pd, atol(argv[2]) << 20);
    }
    hold_until_end_of_input();
    return 0;
}
