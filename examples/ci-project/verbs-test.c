/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * verbs-test          lends a buffer to one client
 * verbs-test SERVER   tests RDMA operations on that buffer
 */
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <rdma/rdma_verbs.h>

#define PORT "7471"
#define SIZE 8192
#define CONNECT_TRIES 600

typedef struct Region {
    uint64_t address;
    uint32_t rkey;
} Region;

static char buffer[2][SIZE];

static void need(bool ok, const char *what)
{
    if (!ok) {
        err(1, "cannot %s", what);
    }
}

static void check(bool ok, const char *claim)
{
    if (!ok) {
        errx(1, "FAIL %s", claim);
    }
    printf("ok %s\n", claim);
}

/* With no host, the endpoint is one to listen on. */
static struct rdma_cm_id *endpoint(const char *host)
{
    struct rdma_addrinfo *address, hints = {
        .ai_flags = host ? 0 : RAI_PASSIVE,
        .ai_port_space = RDMA_PS_TCP,
    };
    struct ibv_qp_init_attr qp = {
        .cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1 },
        .sq_sig_all = 1,
    };
    struct rdma_cm_id *id;

    need(!rdma_getaddrinfo(host, PORT, &hints, &address), "find the address");
    need(!rdma_create_ep(&id, address, NULL, &qp), "create an endpoint");
    rdma_freeaddrinfo(address);
    return id;
}

static void serve(void)
{
    struct rdma_cm_id *id, *listener = endpoint(NULL);
    Region region = { .address = (uintptr_t)buffer };
    struct rdma_conn_param accept = {
        .private_data = &region,
        .private_data_len = sizeof(region),
        .responder_resources = 1,
    };
    struct rdma_cm_event *disconnection;
    struct ibv_mr *mr;

    need(!rdma_listen(listener, 1) && !rdma_get_request(listener, &id),
         "listen");
    mr = ibv_reg_mr(id->pd, buffer, SIZE, IBV_ACCESS_LOCAL_WRITE |
                    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    need(mr, "register memory");
    region.rkey = mr->rkey;
    need(!rdma_accept(id, &accept), "accept");
    need(!rdma_get_cm_event(id->channel, &disconnection), "wait");
    rdma_ack_cm_event(disconnection);
    rdma_disconnect(id);
}

/* The guests start together, so the server may not be listening yet. */
static struct rdma_cm_id *connect_to(const char *host)
{
    for (int tries = 1; ; tries++) {
        struct rdma_cm_id *id = endpoint(host);

        if (!rdma_connect(id, NULL)) {
            return id;
        }
        need(errno == ECONNREFUSED && tries < CONNECT_TRIES, "connect");
        rdma_destroy_ep(id);
        usleep(200 * 1000);
    }
}

static enum ibv_wc_status outcome(struct rdma_cm_id *id, int post_error)
{
    struct ibv_wc wc;

    need(!post_error, "post a request");
    need(rdma_get_send_comp(id, &wc) == 1, "get a completion");
    return wc.status;
}

static void test(const char *host)
{
    struct rdma_cm_id *id = connect_to(host);
    struct ibv_mr *mr = rdma_reg_msgs(id, buffer, sizeof(buffer));
    char *out = buffer[0], *in = buffer[1];
    Region remote;
    int error;

    need(mr, "register memory");
    memcpy(&remote, id->event->param.conn.private_data, sizeof(remote));
    for (int i = 0; i < SIZE; i++) {
        out[i] = i % 251;
    }

    error = rdma_post_write(id, NULL, out, SIZE, mr, 0, remote.address,
                            remote.rkey);
    check(outcome(id, error) == IBV_WC_SUCCESS, "a WRITE completes");

    error = rdma_post_read(id, NULL, in, SIZE, mr, 0, remote.address,
                           remote.rkey);
    check(outcome(id, error) == IBV_WC_SUCCESS && !memcmp(in, out, SIZE),
          "a READ returns what was written");

    error = rdma_post_write(id, NULL, out, SIZE, mr, 0, remote.address + 1,
                            remote.rkey);
    check(outcome(id, error) == IBV_WC_REM_ACCESS_ERR,
          "a WRITE past the region's end is refused");

    rdma_disconnect(id);
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        test(argv[1]);
    } else {
        serve();
    }
    return 0;
}
