/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the verbs test programs share
 */

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <time.h>

#include "lib.h"

struct ibv_context *context;
struct ibv_pd *pd;
struct ibv_device_attr_ex device;
struct ibv_port_attr port;
int gid_index;
union ibv_gid gid;

void fail_at(Place place, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    printf("%s:%d: ", place.file, place.line);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
    exit(1);
}

void equal_at(Place place, const char *text, int64_t actual, int64_t expected)
{
    if (actual != expected) {
        fail_at(place, "%.100s is %" PRId64 ", not %" PRId64, text, actual,
                expected);
    }
}

void *made_at(Place place, const char *text, void *object)
{
    if (!object || object == MAP_FAILED) {
        fail_at(place, "%.100s: %m", text);
    }
    return object;
}

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

void pause_at(Place place, const char *text, double start)
{
    double waited = now() - start;

    if (waited > PATIENCE) {
        fail_at(place, "gave up waiting for %s", text);
    }
    usleep(MIN(50 + waited * 1e5, 20000));
}

struct ibv_device *find_device(void)
{
    struct ibv_device **list = MADE(ibv_get_device_list(NULL));

    while (*list && strcmp((*list)->name, MADE(getenv("RXF_DEV")))) {
        list++;
    }
    return MADE(*list);
}

void use_context(struct ibv_context *opened)
{
    context = MADE(opened);
    pd = MADE(ibv_alloc_pd(context));
    gid_index = atoi(MADE(getenv("RXF_GID")));
    OK(ibv_query_device_ex(context, NULL, &device));
    OK(ibv_query_port(context, 1, &port));
    OK(ibv_query_gid(context, 1, gid_index, &gid));
}

uint64_t counter(const char *name)
{
    char path[512];
    uint64_t value;
    FILE *file;

    snprintf(path, sizeof(path), "%s/ports/1/hw_counters/%s",
             context->device->ibdev_path, name);
    file = MADE(fopen(path, "r"));
    EQUAL(fscanf(file, "%" SCNu64, &value), 1);
    fclose(file);
    return value;
}

uint64_t next_random(uint64_t *state)
{
    uint64_t value;

    *state = *state * 6364136223846793005 + 1442695040888963407;
    value = (*state ^ *state >> 32) * 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

uint8_t *noise(void)
{
    static uint64_t *words;
    uint64_t state = 1;

    if (!words) {
        words = (uint64_t *)map_memory(NOISE_SIZE);
        for (size_t i = 0; i < NOISE_SIZE / sizeof(*words); i++) {
            words[i] = next_random(&state);
        }
    }
    return (uint8_t *)words;
}

bool is_zero(const void *memory, size_t length)
{
    const uint8_t *bytes = memory;

    return !length || (!bytes[0] && !memcmp(bytes, bytes + 1, length - 1));
}

uint8_t *map_memory(size_t length)
{
    return MADE(mmap(NULL, length, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

uint8_t *map_file(const char *path, size_t offset, size_t length)
{
    int fd = open(path, O_RDWR);
    uint8_t *memory;

    CHECK(fd >= 0);
    memory = MADE(mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                       offset));
    close(fd);
    return memory;
}

static unsigned paging(void)
{
    return getenv("ON_DEMAND") ? IBV_ACCESS_ON_DEMAND : 0;
}

struct ibv_mr *region(void *memory, size_t length, unsigned rights)
{
    return MADE(ibv_reg_mr(pd, memory, length, rights | paging()));
}

struct ibv_cq *new_cq(int entries)
{
    return MADE(ibv_create_cq(context, entries, NULL, NULL, 0));
}

struct ibv_srq *new_srq(uint32_t depth, uint32_t sge)
{
    struct ibv_srq_init_attr init = { .attr = { depth, sge, 0 } };

    return MADE(ibv_create_srq(pd, &init));
}

struct ibv_qp_init_attr_ex qp_init_attr(const Options *o)
{
    uint64_t ops = IBV_QP_EX_WITH_SEND;

    if (o->type == IBV_QPT_RC) {
        ops |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
               IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |
               IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_ATOMIC_WRITE;
    }
    return (struct ibv_qp_init_attr_ex) {
        .qp_type = o->type,
        .send_cq = o->cq,
        .recv_cq = o->cq,
        .srq = o->srq,
        .cap = { o->depth, o->depth, o->sge, o->sge, o->inline_size },
        .sq_sig_all = o->signal_all,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = o->pd,
        .send_ops_flags = ops,
    };
}

End *new_end(const Options *options)
{
    End *end = MADE(calloc(1, sizeof(*end)));
    struct ibv_qp_init_attr_ex init;

    end->options = *options;
    end->cq = end->options.cq = options->cq ?: new_cq(4 * options->depth);
    init = qp_init_attr(&end->options);
    end->qp = MADE(ibv_create_qp_ex(context, &init));
    end->cap = init.cap;
    end->buf = map_memory(options->size);
    end->mr = MADE(ibv_reg_mr(options->pd, end->buf, options->size,
                              MR_RIGHTS | paging() |
                              (options->rights & IBV_ACCESS_FLUSH_GLOBAL)));
    return end;
}

Address address_of(const End *end)
{
    return (Address) { gid, (uintptr_t)end->buf, end->qp->qp_num,
                       end->mr->rkey };
}

struct ibv_ah_attr path_to(union ibv_gid destination)
{
    return (struct ibv_ah_attr) {
        .grh = { .dgid = destination, .sgid_index = gid_index, .hop_limit = 1 },
        .is_global = 1,
        .port_num = 1,
    };
}

/* Returns the mask of what the specification requires for the transition */
int transition_attr(const End *end, enum ibv_qp_state to,
                    struct ibv_qp_attr *attr)
{
    const Options *o = &end->options;
    int mask = IBV_QP_STATE;
    bool rc = o->type == IBV_QPT_RC, ud = o->type == IBV_QPT_UD;

    *attr = (struct ibv_qp_attr) {
        .qp_state = to, .port_num = 1, .qkey = QKEY,
        .qp_access_flags = o->rights, .ah_attr = path_to(end->remote.gid),
        .path_mtu = o->mtu, .dest_qp_num = end->remote.qpn,
        .rq_psn = o->psn, .sq_psn = o->psn, .min_rnr_timer = 14,
        .max_rd_atomic = o->rd_atomic, .max_dest_rd_atomic = o->rd_atomic,
        .timeout = o->timeout, .retry_cnt = o->retry, .rnr_retry = o->rnr_retry,
    };
    if (to == IBV_QPS_INIT) {
        mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    } else if (to == IBV_QPS_RTR && !ud) {
        mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                (rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    } else if (to == IBV_QPS_RTS) {
        mask |= IBV_QP_SQ_PSN |
                (rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                      IBV_QP_MAX_QP_RD_ATOMIC : 0);
    }
    return mask;
}

void advance(End *end, enum ibv_qp_state to)
{
    struct ibv_qp_attr attr;
    int mask = transition_attr(end, to, &attr);

    OK(ibv_modify_qp(end->qp, &attr, mask));
}

void connect_to(End *end, Address remote)
{
    struct ibv_ah_attr path = path_to(remote.gid);

    end->remote = remote;
    for (int state = IBV_QPS_RESET; state <= IBV_QPS_RTS; state++) {
        advance(end, state);
    }
    if (end->options.type == IBV_QPT_UD) {
        end->ah = MADE(ibv_create_ah(end->options.pd, &path));
    }
}

End *join(End *a, End *b)
{
    a->peer = b;
    b->peer = a;
    connect_to(a, address_of(b));
    connect_to(b, address_of(a));
    memcpy(a->buf, noise(), MIN(a->options.size, NOISE_SIZE));
    return a;
}

int set_state(End *end, enum ibv_qp_state state)
{
    struct ibv_qp_attr attr = { .qp_state = state };

    return ibv_modify_qp(end->qp, &attr, IBV_QP_STATE);
}

struct ibv_qp_attr query(End *end)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;

    OK(ibv_query_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_CAP | IBV_QP_AV,
                    &init));
    return attr;
}

/* The provider has FLUSH and ATOMIC WRITE only in this form */
static int post_extended(End *end, const Request *r)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

    ibv_wr_start(qp);
    qp->wr_id = r->id;
    qp->wr_flags = r->flags;
    if (r->opcode == IBV_WR_FLUSH) {
        ibv_wr_flush(qp, r->rkey, r->remote, r->length, r->placement, r->level);
    } else {
        ibv_wr_atomic_write(qp, r->rkey, r->remote, r->local);
    }
    return ibv_wr_complete(qp);
}

int post_send(End *end, const Request *r)
{
    struct ibv_sge sge = { (uintptr_t)r->local, r->length, r->lkey };
    struct ibv_send_wr *bad, wr = {
        .wr_id = r->id,
        .opcode = r->opcode,
        .send_flags = r->flags,
        .sg_list = r->sgl ?: &sge,
        .num_sge = r->sgl ? r->num_sge : 1,
        .imm_data = r->imm,
        .wr.rdma = { r->remote, r->rkey },
    };

    if (r->opcode == IBV_WR_FLUSH || r->opcode == IBV_WR_ATOMIC_WRITE) {
        return post_extended(end, r);
    }
    if (end->ah) {
        wr.wr.ud.ah = end->ah;
        wr.wr.ud.remote_qpn = end->remote.qpn;
        wr.wr.ud.remote_qkey = r->qkey;
    } else if (r->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
               r->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        wr.wr.atomic.compare_add = r->operand;
        wr.wr.atomic.swap = r->swap;
        wr.wr.atomic.rkey = r->rkey;
    }
    return ibv_post_send(end->qp, &wr, &bad);
}

int post_receive(End *end, const Request *r)
{
    struct ibv_sge sge = { (uintptr_t)r->local, r->length, r->lkey };
    struct ibv_recv_wr *bad, wr = {
        .wr_id = r->id,
        .sg_list = r->sgl ?: &sge,
        .num_sge = r->sgl ? r->num_sge : 1,
    };

    return end->qp->srq ? ibv_post_srq_recv(end->qp->srq, &wr, &bad)
                        : ibv_post_recv(end->qp, &wr, &bad);
}

uint32_t post_bind(End *end, struct ibv_mw *mw, struct ibv_mw_bind_info info)
{
    struct ibv_mw_bind bind = { 0, IBV_SEND_SIGNALED, info };
    struct ibv_send_wr *bad, wr = {
        .opcode = IBV_WR_BIND_MW,
        .send_flags = IBV_SEND_SIGNALED,
        .bind_mw = { mw, ibv_inc_rkey(mw->rkey), info },
    };

    if (mw->type == IBV_MW_TYPE_1) {
        OK(ibv_bind_mw(end->qp, mw, &bind));
    } else {
        OK(ibv_post_send(end->qp, &wr, &bad));
        mw->rkey = wr.bind_mw.rkey;
    }
    return mw->rkey;
}

struct ibv_wc next_wc(Place place, struct ibv_cq *cq)
{
    struct ibv_wc wc;

    if (ibv_poll_cq(cq, 1, &wc) != 1) {
        for (double start = now(); ibv_poll_cq(cq, 1, &wc) != 1;) {
            pause_at(place, "a completion", start);
        }
    }
    return wc;
}

struct ibv_wc expect_at(Place place, End *end, uint64_t id,
                        enum ibv_wc_status status)
{
    struct ibv_wc wc = next_wc(place, end->cq);

    if (wc.wr_id != id || wc.status != status) {
        fail_at(place, "request %" PRIu64 " ended with '%s'; expected %" PRIu64
                " with '%s'", wc.wr_id, ibv_wc_status_str(wc.status), id,
                ibv_wc_status_str(status));
    }
    equal_at(place, "qp_num", wc.qp_num, end->qp->qp_num);
    return wc;
}

bool readable(int fd, int seconds)
{
    return poll(&(struct pollfd) { fd, POLLIN, 0 }, 1, seconds * 1000) == 1;
}

/* A port's events have no object */
void event_at(Place place, enum ibv_event_type type, const void *object)
{
    struct ibv_async_event event;

    if (!readable(context->async_fd, PATIENCE)) {
        fail_at(place, "no event '%s'", ibv_event_type_str(type));
    }
    OK(ibv_get_async_event(context, &event));
    ibv_ack_async_event(&event);
    if (event.event_type != type) {
        fail_at(place, "event '%s'; expected '%s'",
                ibv_event_type_str(event.event_type), ibv_event_type_str(type));
    }
    if (object ? event.element.qp != object : event.element.port_num != 1) {
        fail_at(place, "the event is for another object");
    }
}

void settle(void)
{
    static End *end;

    end = end ?: PAIR(.size = PAGE);
    for (int i = 0; i < 4; i++) {
        RUN(end, RDMA_READ, SUCCESS);
    }
}

bool is_quiet(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    settle();
    return ibv_poll_cq(cq, 1, &wc) == 0;
}
