/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Durable commits: a 4 KiB WRITE and a persistent FLUSH, one at a time on each
 * QP, into the target's /dev/dax0.0
 *
 *     commit QPS                       is the target
 *     commit QPS HOST SECONDS [sleep]  prints commits a second
 */

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>

#include "bench.h"

#define MAX_QPS     64
#define RECORD      4096
#define SLOTS       128
#define AREA        ((size_t)MAX_QPS * SLOTS * RECORD)

typedef struct Writer {
    struct ibv_qp_ex *qp;
    Target target;
    uint64_t commits;
} Writer;

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_comp_channel *channel;

static void create_qp(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr_ex attr = {
        .qp_type = IBV_QPT_RC,
        .cap = { .max_send_wr = 4, .max_send_sge = 1 },
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_FLUSH,
    };

    if (!pd) {
        MUST(pd = ibv_alloc_pd(id->verbs));
        MUST(channel = ibv_create_comp_channel(id->verbs));
        MUST(cq = ibv_create_cq(id->verbs, MAX_QPS, NULL, channel, 0));
    }
    attr.pd = pd;
    attr.send_cq = attr.recv_cq = cq;
    MUST(!rdma_create_qp_ex(id, &attr));
}

static struct ibv_mr *register_pmem(void)
{
    int fd = open("/dev/dax0.0", O_RDWR);
    void *pmem = mmap(NULL, AREA, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    MUST(pmem != MAP_FAILED);
    return ibv_reg_mr(pd, pmem, AREA, IBV_ACCESS_LOCAL_WRITE |
                      IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_FLUSH_PERSISTENT);
}

static void serve(int qps)
{
    struct rdma_cm_id *listener = endpoint(NULL), *id;
    struct ibv_mr *mr = NULL;
    Target target;
    struct rdma_conn_param param = {
        .private_data = &target,
        .private_data_len = sizeof(target),
        .responder_resources = 1,
    };

    MUST(!rdma_listen(listener, MAX_QPS));
    for (int i = 0; i < qps; i++) {
        MUST(!rdma_get_request(listener, &id));
        create_qp(id);
        MUST(mr = mr ? mr : register_pmem());
        target.addr = (uintptr_t)mr->addr + i * SLOTS * RECORD;
        target.rkey = mr->rkey;
        MUST(!rdma_accept(id, &param));
    }
    hold_until_end_of_input();
}

static void connect_writer(Writer *writer, const char *host)
{
    struct rdma_conn_param param = { .initiator_depth = 1, .retry_count = 7 };
    struct rdma_cm_id *id = endpoint(host);

    create_qp(id);
    MUST(!rdma_connect(id, &param));
    memcpy(&writer->target, id->event->param.conn.private_data, sizeof(Target));
    writer->qp = ibv_qp_to_qp_ex(id->qp);
}

static void commit(Writer *writer, struct ibv_mr *record)
{
    uint64_t addr = writer->target.addr + writer->commits++ % SLOTS * RECORD;
    struct ibv_qp_ex *qp = writer->qp;

    ibv_wr_start(qp);
    qp->wr_id = (uintptr_t)writer;
    qp->wr_flags = 0;
    ibv_wr_rdma_write(qp, writer->target.rkey, addr);
    ibv_wr_set_sge(qp, record->lkey, (uintptr_t)record->addr, RECORD);
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_flush(qp, writer->target.rkey, addr, RECORD, IBV_FLUSH_PERSISTENT,
                 IBV_FLUSH_RANGE);
    MUST(!ibv_wr_complete(qp));
}

static Writer *next_done(bool sleeps)
{
    bool armed = false;
    struct ibv_wc wc;
    void *context;

    while (ibv_poll_cq(cq, 1, &wc) == 0) {
        if (armed) {
            MUST(!ibv_get_cq_event(channel, &cq, &context));
            armed = false;
        } else if (sleeps) {
            MUST(!ibv_req_notify_cq(cq, 0));
            armed = true;
        }
    }
    if (wc.status != IBV_WC_SUCCESS) {
        errx(EXIT_FAILURE, "a commit failed: %s", ibv_wc_status_str(wc.status));
    }
    return (Writer *)(uintptr_t)wc.wr_id;
}

static void measure(int qps, const char *host, double duration, bool sleeps)
{
    static Writer writers[MAX_QPS];
    static char data[RECORD];
    struct ibv_mr *record;
    uint64_t done = 0;
    double start;

    for (int i = 0; i < qps; i++) {
        connect_writer(&writers[i], host);
    }
    MUST(record = ibv_reg_mr(pd, memset(data, 'c', RECORD), RECORD, 0));
    start = seconds_now();
    for (int i = 0; i < qps; i++) {
        commit(&writers[i], record);
    }
    /* The clock is slow to read on an emulated CPU */
    while (++done % 64 || seconds_now() < start + duration) {
        commit(next_done(sleeps), record);
    }
    printf("%f\n", (done - 1) / (seconds_now() - start));
}

int main(int argc, char **argv)
{
    int qps = argc > 1 ? atoi(argv[1]) : 0;

    if (qps < 1 || qps > MAX_QPS || argc == 3) {
        errx(EXIT_FAILURE, "usage: commit QPS [HOST SECONDS [sleep]]");
    }
    if (argc == 2) {
        serve(qps);
    } else {
        measure(qps, argv[2], atof(argv[3]), argc > 4);
    }
    return 0;
}
