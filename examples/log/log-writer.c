/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * log-writer HOST COUNT [--no-flush]: append records to the log on HOST, and
 * print "durable N" once the first N are safe from a power failure.
 *
 * --no-flush makes that a lie, in order to show what is then lost.
 */
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <rdma/rdma_verbs.h>

#include "log.h"

#define CONNECT_TRIES 1500

static struct rdma_cm_id *id;
static struct ibv_qp_ex *qp;
static Welcome target;
static Record record;
static struct ibv_mr *record_mr;
static bool no_flush;

static void flush(uint64_t address, size_t length)
{
    if (!no_flush) {
        ibv_wr_flush(qp, target.rkey, address, length, IBV_FLUSH_PERSISTENT,
                     IBV_FLUSH_RANGE);
    }
}

/*
 * An ATOMIC WRITE waits at the target for the FLUSH before it. So the four
 * requests go together, and yet the tail is never durable before its record.
 * A plain WRITE could overtake that FLUSH, and would need IBV_SEND_FENCE.
 */
static void post_append(uint64_t number)
{
    uint64_t record_at = target.address + offsetof(Log, records[number]);
    uint64_t tail_at = target.address + offsetof(Log, tail);
    uint64_t tail = number + 1;

    record = make_record(number);
    ibv_wr_start(qp);
    qp->wr_flags = 0;

    ibv_wr_rdma_write(qp, target.rkey, record_at);
    ibv_wr_set_sge(qp, record_mr->lkey, (uintptr_t)&record, sizeof(record));
    flush(record_at, sizeof(record));

    /* Only the last request is signalled. */
    qp->wr_flags = no_flush ? IBV_SEND_SIGNALED : 0;
    ibv_wr_atomic_write(qp, target.rkey, tail_at, &tail);
    qp->wr_flags = IBV_SEND_SIGNALED;
    flush(tail_at, sizeof(tail));

    errno = ibv_wr_complete(qp);
    if (errno) {
        err(1, "cannot post");
    }
}

static void wait_for_completion(void)
{
    struct ibv_wc wc;

    if (rdma_get_send_comp(id, &wc) != 1) {
        err(1, "cannot get a completion");
    }
    if (wc.status != IBV_WC_SUCCESS) {
        errx(1, "cannot append: %s", ibv_wc_status_str(wc.status));
    }
}

static bool try_to_connect(struct rdma_addrinfo *address)
{
    struct ibv_qp_init_attr_ex attr = {
        .qp_type = IBV_QPT_RC,
        .cap = { .max_send_wr = 4, .max_send_sge = 1, .max_recv_wr = 1 },
        .comp_mask = IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_FLUSH |
                          IBV_QP_EX_WITH_ATOMIC_WRITE,
    };
    struct rdma_conn_param param = { .initiator_depth = 2, .retry_count = 6 };

    if (rdma_create_ep(&id, address, NULL, NULL) ||
        rdma_create_qp_ex(id, &attr)) {
        err(1, "cannot make a QP with FLUSH and ATOMIC WRITE");
    }
    if (rdma_connect(id, &param)) {
        if (errno != ECONNREFUSED) {
            err(1, "cannot connect");
        }
        rdma_destroy_ep(id);
        return false;
    }
    memcpy(&target, id->event->param.conn.private_data, sizeof(target));
    qp = ibv_qp_to_qp_ex(id->qp);
    return true;
}

/* The target may not be listening yet. */
static void connect_to(const char *host)
{
    struct rdma_addrinfo *address, hints = { .ai_port_space = RDMA_PS_TCP };

    if (rdma_getaddrinfo(host, LOG_PORT, &hints, &address)) {
        errx(1, "cannot find %s", host);
    }
    for (int tries = 1; !try_to_connect(address); tries++) {
        if (tries == CONNECT_TRIES) {
            errx(1, "log-target is not running on %s", host);
        }
        usleep(20000);
    }
    rdma_freeaddrinfo(address);
}

int main(int argc, char **argv)
{
    long count;
    char junk;

    no_flush = argc == 4 && !strcmp(argv[3], "--no-flush");
    if (argc != 3 + no_flush || sscanf(argv[2], "%ld%c", &count, &junk) != 1 ||
        count <= 0) {
        errx(2, "usage: log-writer HOST COUNT [--no-flush]");
    }
    connect_to(argv[1]);
    if (target.tail > MAX_RECORDS || target.tail + count > MAX_RECORDS) {
        errx(1, "the log has no room for %ld more records", count);
    }
    record_mr = ibv_reg_mr(id->pd, &record, sizeof(record), 0);
    if (!record_mr) {
        err(1, "cannot register the record");
    }
    setlinebuf(stdout);
    for (uint64_t n = target.tail; n < target.tail + count; n++) {
        post_append(n);
        wait_for_completion();
        printf("durable %" PRIu64 "\n", n + 1);
    }
    rdma_disconnect(id);
    return 0;
}
