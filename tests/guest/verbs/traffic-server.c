/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The traffic generator's server: a process for each client
 */

#include <netdb.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "traffic.h"

#define SLOT (GRH + MAX_LENGTH)
#define RECEIVES (2 * BATCH)
/* An area, and then the key of its window */
#define STRIDE (AREA + PAGE)

/* Soft-RoCE gives programs the kernel's bit, which has another name here */
#define WITH_INV (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK)

typedef struct Stream {
    End *end;
    struct ibv_mr *area;
    struct ibv_mw *window;
    uint64_t received, messages[NUM_MESSAGE_OPS];
} Stream;

/* Between all of the server's processes */
typedef struct Shared {
    Board board;
    uint64_t tickets, ticket_sum;
} Shared;

static Shared *shared;
static Hello hello;
static Stream streams[MAX_QPS];

static uint8_t *slot(Stream *s, uint64_t n)
{
    return s->end->buf + n % RECEIVES * SLOT;
}

static void post_slot(Stream *s, uint64_t n)
{
    RECEIVE(s->end, .id = n, .local = slot(s, n), .length = SLOT);
}

static void bind_window(Stream *s)
{
    post_bind(s->end, s->window, (struct ibv_mw_bind_info) {
        s->area, (uintptr_t)s->area->addr, WINDOW, IBV_ACCESS_REMOTE_WRITE });
}

static void check_message(Stream *s, const struct ibv_wc *wc)
{
    Message m = nth_message(&hello, s - streams, s->received);
    size_t header = hello.type == IBV_QPT_UD ? GRH : 0;
    Op op = wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM ? OP_WRITE_IMM :
            wc->wc_flags & IBV_WC_WITH_IMM ? OP_SEND_IMM :
            wc->wc_flags & WITH_INV ? OP_SEND_INV : OP_SEND;

    EQUAL(wc->wr_id, s->received);
    EQUAL(wc->byte_len, header + m.length);
    if (op != OP_WRITE_IMM) {
        SAME(slot(s, s->received) + header, m.data, m.length);
    }
    if (op == OP_SEND_INV) {
        EQUAL(wc->invalidated_rkey, s->window->rkey);
        bind_window(s);
    } else if (op != OP_SEND) {
        EQUAL(wc->imm_data, (uint32_t)s->received);
    }
    s->messages[op]++;
    post_slot(s, s->received++ + RECEIVES);
}

static bool take_completion(struct ibv_cq *cq, int socket)
{
    Stream *s = streams;
    struct ibv_wc wc;

    if (!await_wc(cq, socket, &wc)) {
        return false;
    }
    while (s->end->qp->qp_num != wc.qp_num) {
        CHECK(++s < streams + hello.qps);
    }
    if (wc.opcode == IBV_WC_BIND_MW) {
        *(_Atomic uint32_t *)(s->area->addr + AREA) = s->window->rkey;
    } else {
        check_message(s, &wc);
    }
    return true;
}

static void check_report(struct ibv_cq *cq, const Report *report)
{
    for (uint32_t i = 0; i < hello.qps; i++) {
        Stream *s = &streams[i];
        uint64_t sent = 0;

        for (int op = 0; op < NUM_MESSAGE_OPS; op++) {
            sent += report->messages[i][op];
        }
        while (s->received < sent) {
            take_completion(cq, -1);
        }
        SAME(s->messages, report->messages[i], sizeof(s->messages));
        if (report->last) {
            EQUAL(checksum(s->area->addr), report->checksums[i]);
        }
    }
}

static void accept_stream(Stream *s, struct ibv_cq *cq, int socket,
                          uint8_t *area, unsigned flush_rights)
{
    Options options = traffic_options(&hello, cq, RECEIVES * SLOT);
    Address address;

    s->end = new_end(&options);
    s->area = region(memset(area, 0, STRIDE), STRIDE, MR_RIGHTS | flush_rights);
    hear(socket, &address, sizeof(address));
    connect_to(s->end, address);
    for (int n = 0; n < RECEIVES; n++) {
        post_slot(s, n);
    }
    if (hello.type == IBV_QPT_RC) {
        s->window = MADE(ibv_alloc_mw(pd, IBV_MW_TYPE_2));
        bind_window(s);
    }
    address = (Address) { gid, (uintptr_t)area, s->end->qp->qp_num,
                          s->area->rkey, 0 };
    tell(socket, &address, sizeof(address));
}

static void serve(int socket, const char *pmem, unsigned client)
{
    struct ibv_cq *cq = open_beside(socket);
    uint8_t *memory = pmem ? map_file(pmem, client * HUGE_PAGE, HUGE_PAGE)
                           : map_memory(HUGE_PAGE);
    Welcome welcome = {
        (uintptr_t)&shared->board,
        region(&shared->board, sizeof(Board), MR_RIGHTS)->rkey, pmem != NULL,
    };
    Report report;

    hear(socket, &hello, sizeof(hello));
    CHECK(hello.qps <= MAX_QPS && hello.mtu <= IBV_MTU_4096);
    tell(socket, &welcome, sizeof(welcome));
    for (uint32_t i = 0; i < hello.qps; i++) {
        accept_stream(&streams[i], cq, socket, memory + i * STRIDE,
                      pmem ? FLUSH_RIGHTS : IBV_ACCESS_FLUSH_GLOBAL);
    }
    do {
        while (take_completion(cq, socket)) {
            continue;
        }
        hear(socket, &report, sizeof(report));
        check_report(cq, &report);
        tell(socket, "", 1);
    } while (!report.last);
    __atomic_add_fetch(&shared->tickets, report.tickets, __ATOMIC_RELAXED);
    __atomic_add_fetch(&shared->ticket_sum, report.ticket_sum,
                       __ATOMIC_RELAXED);
}

/* An IPv6 socket takes IPv4 too, and names its addresses as GIDs do */
static int listen_on(const char *service)
{
    struct addrinfo *any, hints = { .ai_family = AF_INET6,
                                    .ai_flags = AI_PASSIVE };
    int fd = socket(AF_INET6, SOCK_STREAM, 0);

    OK(getaddrinfo(NULL, service, &hints, &any));
    OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int) { 1 }, sizeof(int)));
    CHECK(bind(fd, any->ai_addr, any->ai_addrlen) == 0 && listen(fd, 64) == 0);
    return fd;
}

void run_server(const Settings *settings)
{
    int listener = listen_on(settings->port), status;
    uint64_t n;

    shared = MADE(mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    puts("ready");
    for (unsigned client = 0; client < settings->clients; client++) {
        int socket = accept(listener, NULL, NULL);
        pid_t child = socket < 0 ? -1 : fork();

        CHECK(child >= 0);
        if (!child) {
            OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
            serve(socket, settings->pmem, client);
            exit(0);
        }
        close(socket);
    }
    while (wait(&status) > 0) {
        EQUAL(status, 0);
    }
    n = shared->tickets;
    EQUAL(shared->board.tickets, n);
    EQUAL(shared->ticket_sum, n % 2 ? n / 2 * n : n / 2 * (n - 1));
    printf("verified tickets=%" PRIu64 "\n", n);
}
