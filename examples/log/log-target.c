/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * log-target: lend the log to one writer, until it disconnects. This CPU takes
 * no part in appending.
 */
#include <rdma/rdma_cma.h>

#include "log.h"

static struct rdma_cm_id *wait_for_writer(void)
{
    struct rdma_addrinfo *address, hints = {
        .ai_flags = RAI_PASSIVE,
        .ai_port_space = RDMA_PS_TCP,
    };
    struct ibv_qp_init_attr qp = {
        .cap = { .max_send_wr = 1, .max_recv_wr = 1 },
    };
    struct rdma_cm_id *listener, *id;

    if (rdma_getaddrinfo(NULL, LOG_PORT, &hints, &address) ||
        rdma_create_ep(&listener, address, NULL, &qp) ||
        rdma_listen(listener, 1) || rdma_get_request(listener, &id)) {
        err(1, "cannot listen on port " LOG_PORT);
    }
    rdma_freeaddrinfo(address);
    return id;
}

int main(void)
{
    Log *log = map_log();
    struct rdma_cm_id *id = wait_for_writer();
    struct ibv_mr *mr = ibv_reg_mr(id->pd, log, LOG_SIZE,
                                   IBV_ACCESS_LOCAL_WRITE |
                                   IBV_ACCESS_REMOTE_WRITE |
                                   IBV_ACCESS_FLUSH_PERSISTENT);
    Welcome welcome = { .address = (uintptr_t)log, .tail = log->tail };
    struct rdma_conn_param accept = {
        .private_data = &welcome,
        .private_data_len = sizeof(welcome),
        /* With none, rdma_cm gives the QP no right to be flushed. */
        .responder_resources = 2,
    };
    struct rdma_cm_event *disconnection;

    if (!mr) {
        err(1, "cannot register " LOG_DEVICE " for persistent FLUSH");
    }
    welcome.rkey = mr->rkey;
    if (rdma_accept(id, &accept) ||
        rdma_get_cm_event(id->channel, &disconnection)) {
        err(1, "cannot serve the writer");
    }
    rdma_ack_cm_event(disconnection);
    rdma_disconnect(id);
    return 0;
}
