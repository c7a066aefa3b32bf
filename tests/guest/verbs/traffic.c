/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Seeded, self-verifying mixed traffic
 *
 * A client sends random batches of every operation on several QPs, and checks
 * each result against its own model of the server's memory. The server checks
 * each message. At the end the server compares its memory with the models, and
 * checks that the counter which all clients add to gave out each value once.
 * TCP carries only the set-up and the reports, and its local address chooses
 * the GID. Either side exits with status 1 at the first difference.
 */

#include <getopt.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "traffic.h"

static const char usage[] =
    "usage: traffic [--port N] [--clients N] [--pmem /dev/daxX.Y]\n"
    "       traffic [--port N] [--seed N] [--qps N] [--batches N]\n"
    "               [--transport rc|uc|ud] [--mtu BYTES] [--timeout N] HOST\n"
    "The server prints 'ready', and ends when its clients have. A client\n"
    "prints 'running', and goes on until SIGTERM or SIGINT unless given\n"
    "--batches. SIGUSR1 makes it print 'progress N' after its next batch.\n"
    "--timeout is the QP attribute. UC and UD need a network without loss.";

/* Most are short, since the mix matters more than the volume */
Message pick_data(const Hello *hello, uint64_t *random)
{
    uint32_t mtu = 128 << hello->mtu;
    uint32_t most[] = { 1, 64, 64, mtu, mtu, 3 * mtu, 3 * mtu, MAX_LENGTH };
    uint32_t length = most[next_random(random) % ARRAY_SIZE(most)];

    length = next_random(random) %
             (MIN(length, hello->type == IBV_QPT_UD ? mtu : MAX_LENGTH) + 1);
    return (Message) {
        length, noise() + next_random(random) % (NOISE_SIZE - MAX_LENGTH)
    };
}

Message nth_message(const Hello *hello, int qp, uint64_t n)
{
    uint64_t random = hello->seed;

    random = next_random(&random) + n * MAX_QPS + qp;
    return pick_data(hello, &random);
}

uint64_t checksum(const uint8_t *area)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < AREA / sizeof(sum); i++) {
        sum ^= ((const uint64_t *)area)[i];
        sum = next_random(&sum);
    }
    return sum;
}

Options traffic_options(const Hello *hello, struct ibv_cq *cq, size_t size)
{
    uint64_t random = hello->seed;

    return *OPTIONS(.type = hello->type, .cq = cq, .size = size, .sge = 2,
                    .depth = 2 * BATCH, .inline_size = 64, .mtu = hello->mtu,
                    .timeout = hello->timeout, .rd_atomic = BATCH / 2,
                    .rights = REMOTE_RIGHTS | FLUSH_RIGHTS,
                    .psn = 0xffffff - next_random(&random) % 1000);
}

static union ibv_gid gid_of(int socket)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } own;
    union ibv_gid result = { .raw = { [10] = 0xff, 0xff } };

    OK(getsockname(socket, &own.any, &(socklen_t) { sizeof(own) }));
    if (own.any.sa_family == AF_INET) {
        memcpy(result.raw + 12, &own.v4.sin_addr, 4);
    } else {
        memcpy(result.raw, &own.v6.sin6_addr, 16);
    }
    return result;
}

/* The kernel fills the table a little after an address appears */
static bool select_gid(void)
{
    struct ibv_gid_entry entry;

    for (gid_index = 0; gid_index < port.gid_tbl_len; gid_index++) {
        if (!ibv_query_gid_ex(context, 1, gid_index, &entry, 0) &&
            entry.gid_type == IBV_GID_TYPE_ROCE_V2 &&
            !memcmp(&entry.gid, &gid, sizeof(gid))) {
            return true;
        }
    }
    return false;
}

struct ibv_cq *open_beside(int socket)
{
    OK(setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int) { 1 }, sizeof(int)));
    use_context(ibv_open_device(find_device()));
    gid = gid_of(socket);
    UNTIL(select_gid());
    return MADE(ibv_create_cq(context, 4 * BATCH * MAX_QPS, NULL,
                              MADE(ibv_create_comp_channel(context)), 0));
}

/* With no time limit, since a guest may be paused or migrated meanwhile */
bool await_wc(struct ibv_cq *cq, int fd, struct ibv_wc *wc)
{
    struct pollfd fds[] = { { cq->channel->fd, POLLIN, 0 }, { fd, POLLIN, 0 } };
    void *unused;

    while (!ibv_poll_cq(cq, 1, wc)) {
        OK(ibv_req_notify_cq(cq, 0));
        if (ibv_poll_cq(cq, 1, wc)) {
            break;
        }
        CHECK(TEMP_FAILURE_RETRY(poll(fds, 2, -1)) > 0);
        if (!fds[0].revents) {
            return false;
        }
        OK(ibv_get_cq_event(cq->channel, &cq, &unused));
        ibv_ack_cq_events(cq, 1);
    }
    if (wc->status) {
        FAIL("request 0x%" PRIx64 " on QP 0x%x ended with '%s'", wc->wr_id,
             wc->qp_num, ibv_wc_status_str(wc->status));
    }
    return true;
}

void tell(int socket, const void *data, size_t length)
{
    EQUAL(send(socket, data, length, MSG_NOSIGNAL), length);
}

void hear(int socket, void *data, size_t length)
{
    for (ssize_t got; length; data += got, length -= got) {
        got = recv(socket, data, length, 0);
        if (got <= 0) {
            FAIL("the other side has gone");
        }
    }
}

static uint64_t number(uint64_t min, uint64_t max)
{
    uint64_t value;
    char extra;

    if (sscanf(optarg, "%" SCNu64 "%c", &value, &extra) != 1 || value < min ||
        value > max) {
        FAIL("'%s' is not from %" PRIu64 " to %" PRIu64, optarg, min, max);
    }
    return value;
}

/* Returns the position of the option's value among @names */
static int choice(const char *const *names)
{
    for (int i = 0; names[i]; i++) {
        if (!strcmp(names[i], optarg)) {
            return i;
        }
    }
    FAIL("'%s' is not a choice\n%s", optarg, usage);
}

static void apply_option(Settings *s, int option)
{
    static const char *const types[] = { "rc", "uc", "ud", NULL };
    static const char *const mtus[] = { "256", "512", "1024", "2048", "4096",
                                        NULL };

    switch (option) {
    case 'p':
        s->port = optarg;
        break;
    case 'c':
        s->clients = number(1, 64);
        break;
    case 'P':
        s->pmem = optarg;
        break;
    case 's':
        s->hello.seed = number(0, UINT64_MAX);
        break;
    case 'q':
        s->hello.qps = number(1, MAX_QPS);
        break;
    case 'b':
        s->batches = number(1, UINT64_MAX);
        break;
    case 't':
        s->hello.type = IBV_QPT_RC + choice(types);
        break;
    case 'm':
        s->hello.mtu = IBV_MTU_256 + choice(mtus);
        break;
    case 'T':
        s->hello.timeout = number(0, 31);
        break;
    default:
        FAIL("%s", usage);
    }
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        { "port", 1, NULL, 'p' }, { "clients", 1, NULL, 'c' },
        { "pmem", 1, NULL, 'P' }, { "seed", 1, NULL, 's' },
        { "qps", 1, NULL, 'q' }, { "batches", 1, NULL, 'b' },
        { "transport", 1, NULL, 't' }, { "mtu", 1, NULL, 'm' },
        { "timeout", 1, NULL, 'T' }, { 0 },
    };
    Settings settings = {
        .port = "18600", .clients = 1, .batches = UINT64_MAX,
        .hello = { .seed = 1, .qps = 4, .type = IBV_QPT_RC,
                   .mtu = IBV_MTU_1024, .timeout = 18 },
    };
    int option;

    setlinebuf(stdout);
    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
        apply_option(&settings, option);
    }
    settings.host = argv[optind];
    if (settings.host) {
        run_client(&settings);
    } else {
        run_server(&settings);
    }
    return 0;
}
