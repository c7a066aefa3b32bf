/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * WRITEs that are never flushed, and READs beside them
 *
 *     place pmem|ram MIB       lends that much to one client after another
 *     place write MIB HOST     writes round and round in it, and prints MiB/s
 *     place read COUNT HOST    prints microseconds a READ
 */

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>

#include "bench.h"

#define MIB     (1 << 20)
#define DEPTH   8
#define RIGHTS  (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
                 IBV_ACCESS_REMOTE_READ)

static void create_qp(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr attr = {
        .qp_type = IBV_QPT_RC,
        .cap = { .max_send_wr = DEPTH, .max_send_sge = 1, .max_recv_wr = 1 },
        .sq_sig_all = 1,
    };

    MUST(!rdma_create_qp(id, NULL, &attr));
}

static void lend(bool pmem, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        pmem ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
                        pmem ? open("/dev/dax0.0", O_RDWR) : -1, 0);
    struct rdma_cm_id *listener = endpoint(NULL), *id;
    struct ibv_mr *mr = NULL;
    Target target = { .addr = (uintptr_t)memory, .mib = size / MIB };
    struct rdma_conn_param param = {
        .private_data = &target,
        .private_data_len = sizeof(target),
        .responder_resources = 1,
    };

    MUST(memory != MAP_FAILED && !rdma_listen(listener, 1));
    puts("ready");
    fflush(stdout);
    while (!rdma_get_request(listener, &id)) {
        create_qp(id);
        MUST(mr = mr ? mr : ibv_reg_mr(id->pd, memory, size, RIGHTS));
        target.rkey = mr->rkey;
        MUST(!rdma_accept(id, &param));
    }
}

static void wait_for_one(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    while (ibv_poll_cq(cq, 1, &wc) == 0) {
        continue;
    }
    if (wc.status != IBV_WC_SUCCESS) {
        errx(EXIT_FAILURE, "%s", ibv_wc_status_str(wc.status));
    }
}

/* Returns the seconds that the requests took */
static double issue(const char *host, bool writes, long count)
{
    static char data[MIB];
    struct rdma_conn_param param = { .initiator_depth = 1, .retry_count = 7 };
    struct rdma_cm_id *id = endpoint(host);
    struct ibv_sge sge = { (uintptr_t)data, writes ? MIB : 8, 0 };
    struct ibv_send_wr *bad, wr = {
        .opcode = writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
        .sg_list = &sge,
        .num_sge = 1,
    };
    long depth = writes ? DEPTH : 1;
    const Target *target;
    struct ibv_mr *mr;
    double start;

    create_qp(id);
    MUST(mr = ibv_reg_mr(id->pd, memset(data, 'p', MIB), MIB, RIGHTS));
    MUST(!rdma_connect(id, &param));
    target = id->event->param.conn.private_data;
    sge.lkey = mr->lkey;
    wr.wr.rdma.rkey = target->rkey;
    start = seconds_now();
    for (long posted = 0, done = 0; done < count; done++) {
        for (; posted < count && posted - done < depth; posted++) {
            wr.wr.rdma.remote_addr = target->addr +
                                     writes * (posted % target->mib) * MIB;
            MUST(!ibv_post_send(id->qp, &wr, &bad));
        }
        wait_for_one(id->send_cq);
    }
    return seconds_now() - start;
}

int main(int argc, char **argv)
{
    long count = argc > 2 ? atol(argv[2]) : 0;

    if (count < 1) {
        errx(EXIT_FAILURE, "usage: place pmem|ram|write|read N [HOST]");
    }
    if (argc == 3) {
        lend(!strcmp(argv[1], "pmem"), count * MIB);
    } else if (!strcmp(argv[1], "write")) {
        printf("%f\n", count / issue(argv[3], true, count));
    } else {
        printf("%f\n", issue(argv[3], false, count) * 1e6 / count);
    }
    return 0;
}
