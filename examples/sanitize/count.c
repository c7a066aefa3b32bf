/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Sends four messages to itself, and has a bug: see send_all(). A fast NIC
 * hides it, and `rxe-flush run --sanitize` does not. With the argument "fixed"
 * it is right.
 */

#include <err.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT   4
#define SIZE    32

#define TRY(call) ((call) ? errx(1, "%s failed", #call) : (void)0)

static struct {
    char out[COUNT][SIZE], in[COUNT][SIZE];
} memory;
static struct ibv_qp *qp;
static struct ibv_cq *cq;
static struct ibv_mr *mr;

/* A NIC may read a buffer at any time until its completion has been polled */
static void send_all(int buffers)
{
    for (int i = 0; i < COUNT; i++) {
        char *text = memory.out[i % buffers];
        struct ibv_sge sge = { (uintptr_t)text, SIZE, mr->lkey };
        struct ibv_send_wr *bad, wr = {
            .wr_id = i, .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND,
            .send_flags = IBV_SEND_SIGNALED,
        };

        snprintf(text, SIZE, "message %d", i);
        TRY(ibv_post_send(qp, &wr, &bad));
    }
}

static void post_receives(void)
{
    for (int i = 0; i < COUNT; i++) {
        struct ibv_sge sge = { (uintptr_t)memory.in[i], SIZE, mr->lkey };
        struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

        TRY(ibv_post_recv(qp, &wr, &bad));
    }
}

static void connect_to_itself(int gid)
{
    struct ibv_qp_attr attr = {
        .port_num = 1, .path_mtu = IBV_MTU_1024, .dest_qp_num = qp->qp_num,
        .ah_attr = { .is_global = 1, .port_num = 1,
                     .grh = { .sgid_index = gid, .hop_limit = 1 } },
        .timeout = 14, .retry_cnt = 7, .rnr_retry = 7,
    };

    TRY(ibv_query_gid(qp->context, 1, gid, &attr.ah_attr.grh.dgid));
    attr.qp_state = IBV_QPS_INIT;
    TRY(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX |
                      IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    attr.qp_state = IBV_QPS_RTR;
    TRY(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
                      IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    TRY(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
                      IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                      IBV_QP_MAX_QP_RD_ATOMIC));
}

int main(int argc, char **argv)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_wc wc;

    TRY(!devices || !*devices);
    TRY(!(context = ibv_open_device(*devices)));
    TRY(!(pd = ibv_alloc_pd(context)));
    TRY(!(mr = ibv_reg_mr(pd, &memory, sizeof(memory),
                          IBV_ACCESS_LOCAL_WRITE)));
    TRY(!(cq = ibv_create_cq(context, 2 * COUNT, NULL, NULL, 0)));
    TRY(!(qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr) {
        .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC,
        .cap = { COUNT, COUNT, 1, 1, 0 },
    })));
    connect_to_itself(atoi(getenv("RXF_GID") ?: "0"));

    post_receives();
    send_all(argc > 1 && !strcmp(argv[1], "fixed") ? COUNT : 1);
    for (int done = 0, got; done < 2 * COUNT; done += got) {
        got = ibv_poll_cq(cq, 1, &wc);
        TRY(got < 0 || (got && wc.status));
    }
    for (int i = 0; i < COUNT; i++) {
        puts(memory.in[i]);
    }
    return 0;
}
