/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What perftest does not time
 *
 *     rate                               is the server, until it is killed
 *     rate WHAT HOST [BYTES [dmabuf]]    prints how many a second
 *
 * WHAT is sges, write, windows, connect or register. The client registers so
 * many BYTES.
 */

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>

#include "bench.h"

#define SGES        16
#define SGE_SIZE    256
#define AREA        (1 << 20)
#define DEPTH       32
#define SECONDS     1

static char *area;
static size_t size = AREA;
static int dmabuf = -1;
static const char *host;
static struct rdma_cm_id *id;
static struct ibv_mr *mr;
static Target target;

static void create_qp(struct rdma_cm_id *owner)
{
    struct ibv_qp_init_attr attr = {
        .qp_type = IBV_QPT_RC,
        .cap = { .max_send_wr = DEPTH, .max_send_sge = SGES, .max_recv_wr = 1 },
    };

    MUST(!rdma_create_qp(owner, NULL, &attr));
}

static void allocate_area(bool as_dmabuf)
{
    struct udmabuf_create create = { .size = size };

    area = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                -1, 0);
    MUST(area != MAP_FAILED);
    if (as_dmabuf) {
        create.memfd = memfd_create("area", MFD_ALLOW_SEALING);
        MUST(!ftruncate(create.memfd, size));
        MUST(!fcntl(create.memfd, F_ADD_SEALS, F_SEAL_SHRINK));
        dmabuf = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &create);
        MUST(dmabuf >= 0);
    }
}

static struct ibv_mr *register_area(void)
{
    int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

    return dmabuf < 0
           ? ibv_reg_mr(id->pd, area, size, access | IBV_ACCESS_MW_BIND)
           : ibv_reg_dmabuf_mr(id->pd, 0, size, (uintptr_t)area, dmabuf,
                               access);
}

static void serve(void)
{
    struct rdma_cm_id *listener = endpoint(NULL), *last;
    struct rdma_conn_param param = {
        .private_data = &target,
        .private_data_len = sizeof(target),
    };

    MUST(!rdma_listen(listener, 8));
    for (;;) {
        last = id;
        MUST(!rdma_get_request(listener, &id));
        create_qp(id);
        MUST(mr = mr ? mr : register_area());
        target = (Target) { .addr = (uintptr_t)area, .rkey = mr->rkey };
        MUST(!rdma_accept(id, &param));
        if (last) {
            rdma_destroy_ep(last);
        }
    }
}

static void connect_once(void)
{
    struct rdma_conn_param param = { .retry_count = 7 };

    id = endpoint(host);
    create_qp(id);
    MUST(!rdma_connect(id, &param));
    memcpy(&target, id->event->param.conn.private_data, sizeof(target));
}

static void post(struct ibv_send_wr *wr, bool last)
{
    struct ibv_send_wr *bad;
    struct ibv_wc wc;

    wr->send_flags = last ? IBV_SEND_SIGNALED : 0;
    MUST(!ibv_post_send(id->qp, wr, &bad));
    while (last && ibv_poll_cq(id->send_cq, 1, &wc) == 0) {
        continue;
    }
    MUST(!last || wc.status == IBV_WC_SUCCESS);
}

/* Each of the following returns how many it has done */
static int write_from(struct ibv_sge *sges, int count)
{
    struct ibv_send_wr wr = {
        .opcode = IBV_WR_RDMA_WRITE,
        .sg_list = sges,
        .num_sge = count,
        .wr.rdma = { target.addr, target.rkey },
    };

    for (int i = 1; i <= DEPTH; i++) {
        post(&wr, i == DEPTH);
    }
    return DEPTH;
}

static int gather(void)
{
    struct ibv_sge sges[SGES];

    for (int i = 0; i < SGES; i++) {
        sges[i] = (struct ibv_sge) { (uintptr_t)area + i * 5000, SGE_SIZE,
                                     mr->lkey };
    }
    return write_from(sges, SGES);
}

static int write_area(void)
{
    return write_from(&(struct ibv_sge) { (uintptr_t)area, size, mr->lkey }, 1);
}

static int bind_and_invalidate(void)
{
    static struct ibv_mw *mw;
    struct ibv_send_wr bind = { .opcode = IBV_WR_BIND_MW };
    struct ibv_send_wr invalidate = { .opcode = IBV_WR_LOCAL_INV };

    MUST(mw = mw ? mw : ibv_alloc_mw(id->pd, IBV_MW_TYPE_2));
    bind.bind_mw.mw = mw;
    bind.bind_mw.rkey = invalidate.invalidate_rkey = ibv_inc_rkey(mw->rkey);
    bind.bind_mw.bind_info = (struct ibv_mw_bind_info) {
        mr, (uintptr_t)area, 4096, IBV_ACCESS_REMOTE_WRITE,
    };
    post(&bind, false);
    post(&invalidate, true);
    mw->rkey = bind.bind_mw.rkey;
    return 1;
}

static int reconnect(void)
{
    rdma_destroy_ep(id);
    connect_once();
    return 1;
}

static int reregister(void)
{
    MUST(!ibv_dereg_mr(mr));
    MUST(mr = register_area());
    return 1;
}

static void measure(const char *what)
{
    int (*act)(void) = !strcmp(what, "sges") ? gather :
                       !strcmp(what, "write") ? write_area :
                       !strcmp(what, "windows") ? bind_and_invalidate :
                       !strcmp(what, "connect") ? reconnect :
                       !strcmp(what, "register") ? reregister : NULL;
    double start, elapsed;
    long done = 0;

    MUST(act);
    connect_once();
    if (act != reconnect) {
        MUST(mr = register_area());
    }
    act();
    start = seconds_now();
    do {
        done += act();
        elapsed = seconds_now() - start;
    } while (elapsed < SECONDS);
    printf("%f\n", done / elapsed);
}

int main(int argc, char **argv)
{
    if (argc == 2 || argc > 5) {
        errx(EXIT_FAILURE, "usage: rate [WHAT HOST [BYTES [dmabuf]]]");
    }
    size = argc > 3 ? (size_t)atol(argv[3]) : size;
    allocate_area(argc > 4);
    if (argc == 1) {
        serve();
    }
    host = argv[2];
    measure(argv[1]);
    return 0;
}
