/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The traffic generator's client: makes requests, and predicts their results
 */

#include <netdb.h>
#include <signal.h>

#include "traffic.h"

static const struct {
    const char *name;
    enum ibv_wr_opcode opcode;
} ops[NUM_OPS] = {
    [OP_SEND] = { "send", IBV_WR_SEND },
    [OP_SEND_IMM] = { "send_imm", IBV_WR_SEND_WITH_IMM },
    [OP_WRITE_IMM] = { "write_imm", IBV_WR_RDMA_WRITE_WITH_IMM },
    [OP_SEND_INV] = { "send_inv", IBV_WR_SEND_WITH_INV },
    [OP_WRITE] = { "write", IBV_WR_RDMA_WRITE },
    [OP_READ] = { "read", IBV_WR_RDMA_READ },
    [OP_COMPARE_SWAP] = { "compare_swap", IBV_WR_ATOMIC_CMP_AND_SWP },
    [OP_FETCH_ADD] = { "fetch_add", IBV_WR_ATOMIC_FETCH_AND_ADD },
    [OP_ATOMIC_WRITE] = { "atomic_write", IBV_WR_ATOMIC_WRITE },
    [OP_FLUSH] = { "flush", IBV_WR_FLUSH },
    [OP_TICKET] = { "ticket", IBV_WR_ATOMIC_FETCH_AND_ADD },
};

/* A request in flight. Its result lands in its slot of the QP's buffer. */
typedef struct Pending {
    Op op;
    bool signaled;
    uint32_t offset, length;    /* of the result, in the area */
    uint8_t expected[MAX_LENGTH];
} Pending;

typedef struct Stream {
    End *end;
    uint64_t random, messages, next_ticket;
    uint32_t window, dead_window;
    int posted, completed;
    Pending pending[BATCH];
    uint64_t model[AREA / sizeof(uint64_t)];
} Stream;

static Hello hello;
static Welcome welcome;
static Report report;
static Stream streams[MAX_QPS];
static struct ibv_mr *source;
static uint64_t counts[NUM_OPS];
static volatile sig_atomic_t stop, progress_wanted;

static uint64_t below(Stream *s, uint64_t limit)
{
    return next_random(&s->random) % limit;
}

static uint8_t *slot(Stream *s, int index)
{
    return s->end->buf + index * MAX_LENGTH;
}

/* A READ may see later changes, unless they are fenced (IBTA 10.8.3.3) */
static void change(Stream *s, Request *r, uint32_t offset, const void *data,
                   uint32_t length)
{
    for (Pending *p = s->pending; p < s->pending + s->posted; p++) {
        if (p->op == OP_READ && offset < p->offset + p->length &&
            p->offset < offset + length) {
            r->flags |= IBV_SEND_FENCE;
        }
    }
    memcpy((uint8_t *)s->model + offset, data, length);
    r->remote += offset;
}

static void predict(Stream *s, uint32_t offset, uint32_t length)
{
    Pending *p = &s->pending[s->posted];

    p->offset = offset;
    p->length = length;
    memcpy(p->expected, (uint8_t *)s->model + offset, length);
    /* So that a result which never came cannot pass */
    memset(slot(s, s->posted), ~p->expected[0], length);
}

static void plan_payload(Stream *s, Op op, Request *r)
{
    Message m = op == OP_WRITE ? pick_data(&hello, &s->random)
                               : nth_message(&hello, s - streams, s->messages);
    bool window = op == OP_WRITE && m.length < WINDOW &&
                  s->window != s->dead_window && below(s, 4) == 0;

    r->local = m.data;
    r->length = m.length;
    r->lkey = source->lkey;
    r->flags |= m.length <= 64 && below(s, 2) ? IBV_SEND_INLINE : 0;
    r->rkey = window ? s->window : r->rkey;
    if (op == OP_WRITE || op == OP_WRITE_IMM) {
        change(s, r, below(s, (window ? WINDOW : AREA) - m.length), m.data,
               m.length);
    }
    if (op == OP_SEND_INV) {
        r->imm = s->dead_window = s->window;
    } else {
        r->imm = s->messages;
    }
    if (op < NUM_MESSAGE_OPS) {
        report.messages[s - streams][op]++;
        s->messages++;
    }
}

static void plan_atomic(Stream *s, Op op, Request *r)
{
    uint32_t index = below(s, ARRAY_SIZE(s->model));
    uint64_t word = s->model[index], value = next_random(&s->random);

    if (op == OP_ATOMIC_WRITE) {
        word = value;
        memcpy(r->local, &value, sizeof(value));
    } else if (op == OP_FETCH_ADD) {
        r->operand = value;
        word += value;
    } else {
        r->operand = word + below(s, 2);
        r->swap = value;
        word = r->operand == word ? value : word;
    }
    if (op != OP_ATOMIC_WRITE) {
        predict(s, index * sizeof(word), sizeof(word));
    }
    change(s, r, index * sizeof(word), &word, sizeof(word));
}

static void plan_range(Stream *s, Op op, Request *r)
{
    uint32_t offset;

    r->length = pick_data(&hello, &s->random).length;
    offset = below(s, AREA - r->length);
    r->remote += offset;
    if (op == OP_READ) {
        predict(s, offset, r->length);
    } else {
        r->placement = 1 + below(s, welcome.persistent ? 3 : 1);
        r->level = below(s, 4) ? IBV_FLUSH_RANGE : IBV_FLUSH_MR;
    }
}

/* On UC, a batch ends in a message, which tells that the WRITEs are in */
static Op pick_op(Stream *s, bool last)
{
    Op op = below(s, hello.type == IBV_QPT_RC ? NUM_OPS :
                     hello.type == IBV_QPT_UC ? OP_WRITE + 1 : OP_WRITE_IMM);

    if ((op == OP_SEND_INV && s->window == s->dead_window) ||
        (op == OP_WRITE && last && hello.type == IBV_QPT_UC)) {
        return OP_SEND;
    }
    return op;
}

static void post_one(Stream *s, bool last)
{
    Pending *p = &s->pending[s->posted];
    Op op = pick_op(s, last);
    bool signaled = last || below(s, 2);
    Request *r = REQUEST(s->end, .opcode = ops[op].opcode,
                         .id = (s - streams) << 8 | s->posted,
                         .flags = signaled ? IBV_SEND_SIGNALED : 0,
                         .local = slot(s, s->posted));
    struct ibv_sge sgl[2];

    p->op = op;
    p->signaled = signaled;
    p->length = 0;
    if (op <= OP_WRITE) {
        plan_payload(s, op, r);
    } else if (op == OP_READ || op == OP_FLUSH) {
        plan_range(s, op, r);
    } else if (op == OP_TICKET) {
        r->remote = welcome.board;
        r->rkey = welcome.board_rkey;
        r->operand = 1;
    } else {
        plan_atomic(s, op, r);
    }
    if (op <= OP_READ && r->length > 1 && below(s, 2)) {
        uint32_t cut = 1 + below(s, r->length - 1);

        sgl[0] = (struct ibv_sge) { (uintptr_t)r->local, cut, r->lkey };
        sgl[1] = (struct ibv_sge) { sgl[0].addr + cut, r->length - cut,
                                    r->lkey };
        r->sgl = sgl;
        r->num_sge = 2;
    }
    OK(post_send(s->end, r));
    s->posted++;
}

static void check_result(Stream *s, int index)
{
    Pending *p = &s->pending[index];

    if (memcmp(slot(s, index), p->expected, p->length)) {
        FAIL("QP %td: %s of %u bytes at %u gave wrong data", s - streams,
             ops[p->op].name, p->length, p->offset);
    }
    if (p->op == OP_TICKET) {
        uint64_t ticket = *(uint64_t *)slot(s, index);

        CHECK(ticket >= s->next_ticket);
        s->next_ticket = ticket + 1;
        report.tickets++;
        report.ticket_sum += ticket;
    }
    counts[p->op]++;
}

/* Returns whether this was the last of its QP's batch */
static bool take_completion(struct ibv_cq *cq, int socket)
{
    struct ibv_wc wc;
    Stream *s;

    if (!await_wc(cq, socket, &wc)) {
        FAIL("the server has gone");
    }
    CHECK(wc.wr_id >> 8 < hello.qps);
    s = &streams[wc.wr_id >> 8];
    EQUAL(wc.qp_num, s->end->qp->qp_num);
    CHECK(s->completed < s->posted);
    while (!s->pending[s->completed].signaled) {
        check_result(s, s->completed++);
    }
    EQUAL(wc.wr_id & 0xff, s->completed);
    check_result(s, s->completed++);
    return s->completed == s->posted;
}

/* The server puts its window's key after the area, whenever it has bound it */
static void look_for_window(Stream *s)
{
    struct ibv_wc wc;

    POST(s->end, RDMA_READ, .remote = s->end->remote.addr + AREA);
    await_wc(s->end->cq, -1, &wc);
    EQUAL(wc.opcode, IBV_WC_RDMA_READ);
    memcpy(&s->window, s->end->buf, sizeof(s->window));
}

static void run_batch(struct ibv_cq *cq, int socket)
{
    for (Stream *s = streams; s < streams + hello.qps; s++) {
        s->posted = s->completed = 0;
        for (int left = below(s, BATCH); left >= 0; left--) {
            post_one(s, !left);
        }
    }
    for (uint32_t done = 0; done < hello.qps;) {
        done += take_completion(cq, socket);
    }
}

static void send_report(int socket, bool last)
{
    char answer;

    for (uint32_t i = 0; last && i < hello.qps; i++) {
        report.checksums[i] = checksum((uint8_t *)streams[i].model);
    }
    report.last = last;
    tell(socket, &report, sizeof(report));
    hear(socket, &answer, 1);
}

static int dial(const Settings *settings)
{
    struct addrinfo *to, hints = { .ai_socktype = SOCK_STREAM };
    int fd;

    OK(getaddrinfo(settings->host, settings->port, &hints, &to));
    fd = socket(to->ai_family, SOCK_STREAM, 0);
    CHECK(connect(fd, to->ai_addr, to->ai_addrlen) == 0);
    return fd;
}

static void connect_streams(struct ibv_cq *cq, int socket)
{
    Options options = traffic_options(&hello, cq, BATCH * MAX_LENGTH);
    uint64_t random = hello.seed;

    source = region(noise(), NOISE_SIZE, 0);
    tell(socket, &hello, sizeof(hello));
    hear(socket, &welcome, sizeof(welcome));
    for (Stream *s = streams; s < streams + hello.qps; s++) {
        Address address;

        s->random = next_random(&random);
        s->end = new_end(&options);
        address = address_of(s->end);
        tell(socket, &address, sizeof(address));
        hear(socket, &address, sizeof(address));
        connect_to(s->end, address);
    }
}

static void on_signal(int number)
{
    *(number == SIGUSR1 ? &progress_wanted : &stop) = 1;
}

void run_client(const Settings *settings)
{
    struct sigaction action = { .sa_handler = on_signal,
                                .sa_flags = SA_RESTART };
    int socket = dial(settings);
    struct ibv_cq *cq = open_beside(socket);

    hello = settings->hello;
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    connect_streams(cq, socket);
    printf("running with seed %" PRIu64 "\n", hello.seed);
    for (uint64_t batch = 0; batch < settings->batches && !stop; batch++) {
        bool wanted = progress_wanted;

        if (hello.type == IBV_QPT_RC) {
            look_for_window(&streams[batch % hello.qps]);
        }
        run_batch(cq, socket);
        if (hello.type != IBV_QPT_RC) {
            send_report(socket, false);
        }
        if (wanted) {
            progress_wanted = 0;
            printf("progress %" PRIu64 "\n", batch + 1);
        }
    }
    send_report(socket, true);
    printf("verified");
    for (int op = 0; op < NUM_OPS; op++) {
        printf(" %s=%" PRIu64, ops[op].name, counts[op]);
    }
    putchar('\n');
}
