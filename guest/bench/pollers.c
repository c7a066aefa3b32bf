/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Threads that need nothing of each other. Each READs and polls on its own QP.
 *
 *     pollers                      is the server, until it is killed
 *     pollers HOST N M SIZE        prints the READs a second of N such threads,
 *                                  beside M threads that only compute
 */

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "bench.h"

#define AREA        (1 << 20)
#define SECONDS     2

static char area[AREA];
static uint32_t size;
static atomic_long reads;

typedef struct Connection {
    struct rdma_cm_id *id;
    struct ibv_mr *mr;
    Target target;
} Connection;

static Connection *prepare(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr attr = {
        .qp_type = IBV_QPT_RC,
        .cap = { .max_send_wr = 1, .max_send_sge = 1, .max_recv_wr = 1 },
    };
    Connection *it = calloc(1, sizeof(*it));

    MUST(it && !rdma_create_qp(id, NULL, &attr));
    MUST(it->mr = ibv_reg_mr(id->pd, area, AREA, IBV_ACCESS_LOCAL_WRITE |
                             IBV_ACCESS_REMOTE_READ));
    it->id = id;
    it->target = (Target) { .addr = (uintptr_t)area, .rkey = it->mr->rkey };
    return it;
}

static void serve(void)
{
    struct rdma_cm_id *listener = endpoint(NULL), *id;

    MUST(!rdma_listen(listener, 8));
    for (;;) {
        MUST(!rdma_get_request(listener, &id));
        MUST(!rdma_accept(id, &(struct rdma_conn_param) {
            .private_data = &prepare(id)->target,
            .private_data_len = sizeof(Target),
            .responder_resources = 1,
        }));
    }
}

static Connection *connect_to(const char *host)
{
    struct rdma_conn_param param = { .retry_count = 7, .initiator_depth = 1 };
    Connection *it = prepare(endpoint(host));

    MUST(!rdma_connect(it->id, &param));
    memcpy(&it->target, it->id->event->param.conn.private_data, sizeof(Target));
    return it;
}

static void *read_and_poll(void *opaque)
{
    Connection *it = opaque;
    struct ibv_sge sge = { (uintptr_t)area, size, it->mr->lkey };
    struct ibv_send_wr *bad, wr = {
        .opcode = IBV_WR_RDMA_READ,
        .send_flags = IBV_SEND_SIGNALED,
        .sg_list = &sge,
        .num_sge = 1,
        .wr.rdma = { it->target.addr, it->target.rkey },
    };
    struct ibv_wc wc;

    for (;; reads++) {
        MUST(!ibv_post_send(it->id->qp, &wr, &bad));
        while (!ibv_poll_cq(it->id->send_cq, 1, &wc)) {
            continue;
        }
        MUST(wc.status == IBV_WC_SUCCESS);
    }
    return NULL;
}

static void *compute(void *opaque)
{
    for (atomic_long turns = 0;; turns++) {
        continue;
    }
    return opaque;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    double start;
    long before;

    if (argc != 5) {
        serve();
    }
    size = atoi(argv[4]);
    for (int i = atoi(argv[2]); i > 0; i--) {
        MUST(!pthread_create(&thread, NULL, read_and_poll,
                             connect_to(argv[1])));
    }
    for (int i = atoi(argv[3]); i > 0; i--) {
        MUST(!pthread_create(&thread, NULL, compute, NULL));
    }
    start = seconds_now();
    before = reads;
    sleep(SECONDS);
    printf("%f\n", (reads - before) / (seconds_now() - start));
    return 0;
}
