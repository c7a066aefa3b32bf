/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the verbs test programs share. Whatever goes wrong ends the process.
 */

#ifndef TESTS_GUEST_VERBS_LIB_H
#define TESTS_GUEST_VERBS_LIB_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <rdma/ib_user_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* OPTIONS() and REQUEST() give defaults, which their arguments replace */
#pragma GCC diagnostic ignored "-Woverride-init"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#define KIB 1024UL
#define MIB (KIB * KIB)
#define PAGE (4 * KIB)
#define HUGE_PAGE (2 * MIB)
#define GRH 40
#define QKEY 0x1234abcd
#define DAX "/dev/dax0.0"

#define REMOTE_RIGHTS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
                       IBV_ACCESS_REMOTE_ATOMIC)
#define MR_RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_RIGHTS)
#define FLUSH_RIGHTS (IBV_ACCESS_FLUSH_GLOBAL | IBV_ACCESS_FLUSH_PERSISTENT)

#define CAP_FLUSH (IB_UVERBS_DEVICE_FLUSH_GLOBAL | \
                   IB_UVERBS_DEVICE_FLUSH_PERSISTENT)
#define CAP_ATOMIC_WRITE IB_UVERBS_DEVICE_ATOMIC_WRITE

/* Checks */

typedef struct Place {
    const char *file;
    int line;
} Place;

#define HERE ((Place) { __FILE_NAME__, __LINE__ })

void fail_at(Place place, const char *format, ...)
    __attribute__((noreturn, format(printf, 2, 3)));
void equal_at(Place place, const char *text, int64_t actual, int64_t expected);
void *made_at(Place place, const char *text, void *object);

#define FAIL(...) fail_at(HERE, __VA_ARGS__)
#define CHECK(condition) \
    ((condition) ? (void)0 : FAIL("not true: %s (errno: %m)", #condition))
#define EQUAL(actual, expected) equal_at(HERE, #actual, actual, expected)
#define OK(call) equal_at(HERE, #call, call, 0)
#define SAME(a, b, length) CHECK(!memcmp(a, b, length))
#define MADE(call) ((typeof(call))made_at(HERE, #call, call))
#define REFUSED(call, error) equal_at(HERE, #call, (call) ? 0 : errno, error)

/* How long anything may take, in seconds */
#ifndef PATIENCE
#define PATIENCE 60
#endif

double now(void);
void pause_at(Place place, const char *text, double start);

#define UNTIL(condition) \
    for (double start_ = now(); !(condition);) { \
        pause_at(HERE, #condition, start_); \
    }

/* The device */

extern struct ibv_context *context;
extern struct ibv_pd *pd;
extern struct ibv_device_attr_ex device;
extern struct ibv_port_attr port;
extern int gid_index;
extern union ibv_gid gid;

void use_context(struct ibv_context *opened);
/* Replaces context and pd with imports of themselves */
void import_context(void);
struct ibv_device *find_device(void);
uint64_t counter(const char *name);
/* Waits for a child process, which must have succeeded */
void reap(void);

/* Memory */

#define NOISE_SIZE (256 * KIB)

uint64_t next_random(uint64_t *state);
/* NOISE_SIZE bytes that are the same in every process */
uint8_t *noise(void);
bool is_zero(const void *memory, size_t length);
uint8_t *map_memory(size_t length);
uint8_t *map_file(const char *path, size_t offset, size_t length);
/* Returns a udmabuf, and maps its memory at @memory */
int new_dmabuf(size_t length, uint8_t **memory);
struct ibv_dm *new_dm(size_t length);
/* With ON_DEMAND in the environment, no region is pinned, nor an End's */
struct ibv_mr *region(void *memory, size_t length, unsigned rights);

/* QPs */

typedef struct Options {
    enum ibv_qp_type type;
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct ibv_xrcd *xrcd;
    uint32_t depth, sge, inline_size, psn;
    bool signal_all;
    size_t size;
    unsigned rights;
    enum ibv_mtu mtu;
    uint8_t timeout, retry, rnr_retry, rd_atomic;
} Options;

/* The first PSN is such that most cases see it wrap */
#define OPTIONS(...) (&(Options) { \
    .type = IBV_QPT_RC, .pd = pd, .depth = 15, .sge = 1, .psn = 0xfffffe, \
    .size = 16 * KIB, .rights = REMOTE_RIGHTS, .mtu = IBV_MTU_1024, \
    .timeout = 18, .retry = 7, .rnr_retry = 7, .rd_atomic = 16, __VA_ARGS__ })

/* What a peer must know */
typedef struct Address {
    union ibv_gid gid;
    uint64_t addr;
    uint32_t qpn, rkey, srqn;
} Address;

/* A QP with one CQ and one buffer, which starts as zeros */
typedef struct End {
    Options options;
    struct ibv_qp *qp;
    struct ibv_qp_cap cap;
    struct ibv_cq *cq;
    struct ibv_mr *mr;
    struct ibv_ah *ah;
    uint8_t *buf;
    Address remote;
    struct End *peer;
} End;

struct ibv_cq *new_cq(int entries);
struct ibv_cq_ex *new_timestamp_cq(int entries);
/* With IGNORE_OVERRUN */
struct ibv_cq *new_lossy_cq(int entries);
uint64_t device_clock(void);
struct ibv_srq *new_srq(uint32_t depth, uint32_t sge);
/* With @fd -1 it is the process's own */
struct ibv_xrcd *new_xrcd(int fd);
struct ibv_srq *new_xrc_srq(struct ibv_xrcd *xrcd, struct ibv_pd *srq_pd,
                            struct ibv_cq *cq);
struct ibv_qp_init_attr_ex qp_init_attr(const Options *options);
End *new_end(const Options *options);
Address address_of(const End *end);
struct ibv_ah_attr path_to(union ibv_gid destination);
int transition_attr(const End *end, enum ibv_qp_state to,
                    struct ibv_qp_attr *attr);
/* Takes the next step from RESET towards RTS */
void advance(End *end, enum ibv_qp_state to);
/* Brings a QP from any state to RTS */
void connect_to(End *end, Address remote);
/* Connects two ends, and fills the first one's buffer with noise() */
End *join(End *a, End *b);
int set_state(End *end, enum ibv_qp_state state);
struct ibv_qp_attr query(End *end);

#define PAIR(...) \
    join(new_end(OPTIONS(__VA_ARGS__)), new_end(OPTIONS(__VA_ARGS__)))
/* Returns the initiator. The target has an SRQ of its own. */
#define XRC_PAIR(domain, ...) \
    join(new_end(OPTIONS(.type = IBV_QPT_XRC_SEND, __VA_ARGS__)), \
         new_end(OPTIONS(.type = IBV_QPT_XRC_RECV, .xrcd = domain)))
/* The first end completes on @cq */
End *pair_with_cq(struct ibv_cq *cq);
/* The same, and its CQ has a channel */
End *pair_with_channel(void);
#define STATE(end) (query(end).qp_state)

/* Work requests */

typedef struct Request {
    enum ibv_wr_opcode opcode;
    uint64_t id;
    unsigned flags;
    void *local;
    uint32_t length, lkey;
    struct ibv_sge *sgl;        /* with num_sge, replaces the three above */
    int num_sge;
    uint64_t remote;
    uint32_t rkey, qkey, srqn;
    uint32_t imm;               /* or the key to invalidate */
    uint64_t operand, swap;
    uint8_t placement, level;
} Request;

#define DEFAULT_LENGTH 8
#define REQUEST(end, ...) (&(Request) { \
    .flags = IBV_SEND_SIGNALED, .local = (end)->buf, .length = DEFAULT_LENGTH, \
    .lkey = (end)->mr->lkey, .remote = (end)->remote.addr, \
    .rkey = (end)->remote.rkey, .qkey = QKEY, .srqn = (end)->remote.srqn, \
    .placement = IBV_FLUSH_GLOBAL, __VA_ARGS__ })

int post_send(End *end, const Request *request);
/* By ibv_post_send(), whatever the opcode */
int post_classic(End *end, const Request *request);
/* Begins a batch with a signalled WRITE, which has no data yet */
struct ibv_qp_ex *start_write(End *end);
/* What the stock provider does after it has filled the ring */
int ring_by_system_call(End *end);
int post_receive(End *end, const Request *request);
/* Posts a signalled bind, and returns the window's new key */
uint32_t post_bind(End *end, struct ibv_mw *mw, struct ibv_mw_bind_info info);

#define TRY_POST(end, op, ...) \
    post_send(end, REQUEST(end, .opcode = IBV_WR_##op, __VA_ARGS__))
#define POST(...) OK(TRY_POST(__VA_ARGS__))
#define TRY_RECEIVE(end, ...) \
    post_receive(end, REQUEST(end, .length = (end)->options.size, __VA_ARGS__))
#define RECEIVE(...) OK(TRY_RECEIVE(__VA_ARGS__))

/* Completions and events */

struct ibv_wc next_wc(Place place, struct ibv_cq *cq);
struct ibv_wc expect_at(Place place, End *end, uint64_t id,
                        enum ibv_wc_status status);
void event_at(Place place, enum ibv_event_type type, const void *object);
/* Takes the next completion, which must be a success */
uint64_t next_timestamp(struct ibv_cq_ex *cq);
bool readable(int fd, int seconds);
/* Returns when the device has had time for all that it could be doing */
void settle(void);
bool is_quiet(struct ibv_cq *cq);

#define EXPECT(end, id, status) expect_at(HERE, end, id, IBV_WC_##status)
/* Posts a request, and waits for it to end with this status */
#define RUN(end, op, status, ...) \
    (POST(end, op, __VA_ARGS__), EXPECT(end, 0, status))
#define EVENT(type, object) event_at(HERE, IBV_EVENT_##type, object)
#define NO_EVENT() CHECK((settle(), !readable(context->async_fd, 0)))

#endif
