/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the verbs test programs share
 */

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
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

void import_context(void)
{
    uint32_t handle = pd->handle;

    context = MADE(ibv_import_device(dup(context->cmd_fd)));
    pd = MADE(ibv_import_pd(context, handle));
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

void reap(void)
{
    int status;

    CHECK(wait(&status) > 0);
    EQUAL(status, 0);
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

int new_dmabuf(size_t length, uint8_t **memory)
{
    int file = memfd_create("dmabuf", MFD_ALLOW_SEALING);
    int maker = open("/dev/udmabuf", O_RDWR), dmabuf;

    CHECK(file >= 0 && maker >= 0);
    OK(ftruncate(file, length));
    OK(fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK));
    dmabuf = ioctl(maker, UDMABUF_CREATE,
                   &(struct udmabuf_create) { .memfd = file, .size = length });
    CHECK(dmabuf >= 0);
    *memory = MADE(mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                        0));
    close(maker);
    close(file);
    return dmabuf;
}

struct ibv_dm *new_dm(size_t length)
{
    return MADE(ibv_alloc_dm(context,
                             &(struct ibv_alloc_dm_attr) { .length = length }));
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

struct ibv_cq_ex *new_timestamp_cq(int entries)
{
    return MADE(ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex) {
        .cqe = entries,
        .wc_flags = IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
    }));
}

struct ibv_cq *new_lossy_cq(int entries)
{
    return ibv_cq_ex_to_cq(MADE(ibv_create_cq_ex(context,
        &(struct ibv_cq_init_attr_ex) {
            .cqe = entries,
            .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
            .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN,
        })));
}

uint64_t device_clock(void)
{
    struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

    OK(ibv_query_rt_values_ex(context, &values));
    return values.raw_clock.tv_sec * 1000000000 + values.raw_clock.tv_nsec;
}

struct ibv_srq *new_srq(uint32_t depth, uint32_t sge)
{
    struct ibv_srq_init_attr init = { .attr = { depth, sge, 0 } };

    return MADE(ibv_create_srq(pd, &init));
}

struct ibv_xrcd *new_xrcd(int fd)
{
    return MADE(ibv_open_xrcd(context, &(struct ibv_xrcd_init_attr) {
        .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
        .fd = fd,
        .oflags = O_CREAT,
    }));
}

struct ibv_srq *new_xrc_srq(struct ibv_xrcd *xrcd, struct ibv_pd *srq_pd,
                            struct ibv_cq *cq)
{
    return MADE(ibv_create_srq_ex(context, &(struct ibv_srq_init_attr_ex) {
        .attr = { .max_wr = 15, .max_sge = 1 },
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
        .srq_type = IBV_SRQT_XRC, .pd = srq_pd, .xrcd = xrcd, .cq = cq,
    }));
}

/* A NIC refuses a QP that asks for an operation that it lacks */
static uint64_t optional_ops(void)
{
    uint64_t caps = device.device_cap_flags_ex;

    return (device.orig_attr.atomic_cap ? IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD
                                        : 0) |
           (caps & CAP_FLUSH ? IBV_QP_EX_WITH_FLUSH : 0) |
           (caps & CAP_ATOMIC_WRITE ? IBV_QP_EX_WITH_ATOMIC_WRITE : 0);
}

struct ibv_qp_init_attr_ex qp_init_attr(const Options *o)
{
    uint64_t ops = IBV_QP_EX_WITH_SEND;

    if (o->type == IBV_QPT_XRC_RECV) {
        return (struct ibv_qp_init_attr_ex) {
            .qp_type = o->type,
            .comp_mask = IBV_QP_INIT_ATTR_XRCD,
            .xrcd = o->xrcd,
        };
    }
    if (o->type == IBV_QPT_RC || o->type == IBV_QPT_XRC_SEND) {
        ops |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
               optional_ops();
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
    if (options->xrcd) {
        end->options.srq = new_xrc_srq(options->xrcd, options->pd, end->cq);
    }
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
    Address address = { gid, (uintptr_t)end->buf, end->qp->qp_num,
                        end->mr->rkey, 0 };

    if (end->options.xrcd) {
        OK(ibv_get_srq_num(end->options.srq, &address.srqn));
    }
    return address;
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
    bool retries = rc || o->type == IBV_QPT_XRC_SEND;
    bool answers = rc || o->type == IBV_QPT_XRC_RECV;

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
                (answers ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER
                         : 0);
    } else if (to == IBV_QPS_RTS) {
        mask |= IBV_QP_SQ_PSN | (retries || answers ? IBV_QP_TIMEOUT : 0) |
                (retries ? IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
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

End *pair_with_cq(struct ibv_cq *cq)
{
    return join(new_end(OPTIONS(.cq = cq)), new_end(OPTIONS()));
}

End *pair_with_channel(void)
{
    struct ibv_comp_channel *channel = MADE(ibv_create_comp_channel(context));

    return pair_with_cq(MADE(ibv_create_cq(context, 31, NULL, channel, 0)));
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

/* The stock provider has FLUSH and ATOMIC WRITE only in this form */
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
    if (end->options.type == IBV_QPT_XRC_SEND) {
        ibv_wr_set_xrc_srqn(qp, r->srqn);
    }
    return ibv_wr_complete(qp);
}

int post_classic(End *end, const Request *r)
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
        .qp_type.xrc.remote_srqn = r->srqn,
    };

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

int post_send(End *end, const Request *r)
{
    return r->opcode == IBV_WR_FLUSH || r->opcode == IBV_WR_ATOMIC_WRITE
           ? post_extended(end, r) : post_classic(end, r);
}

struct ibv_qp_ex *start_write(End *end)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

    ibv_wr_start(qp);
    qp->wr_id = 0;
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write(qp, end->remote.rkey, end->remote.addr);
    return qp;
}

int ring_by_system_call(End *end)
{
    struct ib_uverbs_post_send_resp response;
    struct {
        struct ib_uverbs_cmd_hdr header;
        struct ib_uverbs_post_send body;
    } command = {
        { IB_USER_VERBS_CMD_POST_SEND, sizeof(command) / 4, 1 },
        { .response = (uintptr_t)&response, .qp_handle = end->qp->handle,
          .wqe_size = sizeof(struct ibv_send_wr) },
    };

    return write(context->cmd_fd, &command, sizeof(command)) < 0 ? errno : 0;
}

int post_receive(End *end, const Request *r)
{
    struct ibv_sge sge = { (uintptr_t)r->local, r->length, r->lkey };
    struct ibv_recv_wr *bad, wr = {
        .wr_id = r->id,
        .sg_list = r->sgl ?: &sge,
        .num_sge = r->sgl ? r->num_sge : 1,
    };

    return end->options.srq ? ibv_post_srq_recv(end->options.srq, &wr, &bad)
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

uint64_t next_timestamp(struct ibv_cq_ex *cq)
{
    uint64_t timestamp;

    UNTIL(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr) { 0 }));
    EQUAL(cq->status, IBV_WC_SUCCESS);
    timestamp = ibv_wc_read_completion_ts(cq);
    ibv_end_poll(cq);
    return timestamp;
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
