/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A lossless, learning Ethernet switch for QEMU's stream netdev
 *
 *     rxe-flush-switch [-c CAPTURE_FD] PORT_FD...
 *
 * Each port is a Unix stream socket, on which a frame follows its length as
 * 32 big-endian bits. A port has a queue for each sender, and serves them in
 * turn. A sender that has filled a queue is not read until there is room.
 * Writing never waits for reading, so there is no deadlock.
 *
 * The switch ends when every port has been closed, and prints what it dropped.
 */

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <net/ethernet.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "capture.h"

#define MAX_PORTS       32
#define MAX_ADDRESSES   1024
/* QEMU's NET_BUFSIZE */
#define MAX_FRAME       (68 * 1024)
#define PREFIX          sizeof(uint32_t)
#define INPUT_SIZE      (128 * 1024)
/* What can wait for one port, in equal shares. One read may overfill each. */
#define PORT_BACKLOG    (4 * 1024 * 1024)
/*
 * Linux queues a write of up to this size whole or not at all, so a QEMU that
 * takes over a socket that has been emptied starts at the start of a frame.
 */
#define BATCH_SIZE      (34 * 1024)
/*
 * A sender that waits for one port sends to no other. So a port that takes
 * nothing for this long, well within a device's patience, is not waited for.
 */
#define STALL_MS        1000
#define TICK_MS         50

/* Whole frames, for one write */
typedef struct Batch {
    struct Batch *next;
    size_t len, sent;
    uint8_t data[];
} Batch;

typedef struct Queue {
    Batch *head, *tail;
    size_t bytes;
} Queue;

typedef struct Port {
    int fd;
    bool input_ended;
    size_t input_len;
    uint8_t input[INPUT_SIZE];

    Queue from[MAX_PORTS];
    int turn;
    unsigned batches;
    int64_t waiting_since;
    bool stalled;

    uint64_t runts, overflows;
} Port;

typedef struct Address {
    uint8_t mac[ETH_ALEN];
    int port;
} Address;

typedef struct Switch {
    Port ports[MAX_PORTS];
    int count;
    size_t queue_limit;
    Address addresses[MAX_ADDRESSES];
    size_t learnt;
    FILE *capture;
} Switch;

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static Address *find_address(Switch *sw, const uint8_t *mac)
{
    for (size_t i = 0; i < MIN(sw->learnt, MAX_ADDRESSES); i++) {
        if (!memcmp(sw->addresses[i].mac, mac, ETH_ALEN)) {
            return &sw->addresses[i];
        }
    }
    return NULL;
}

/* A full table forgets its oldest address, whose frames are then flooded */
static void learn(Switch *sw, const uint8_t *mac, int port)
{
    Address *address = find_address(sw, mac);

    if (!address) {
        address = &sw->addresses[sw->learnt++ % MAX_ADDRESSES];
        memcpy(address->mac, mac, ETH_ALEN);
    }
    address->port = port;
}

static void add_batch(Port *port, Queue *queue, size_t size)
{
    Batch *batch = malloc(sizeof(*batch) + size);

    if (!batch) {
        err(EXIT_FAILURE, "cannot queue a frame");
    }
    *batch = (Batch) { 0 };
    if (queue->head) {
        queue->tail->next = batch;
    } else {
        queue->head = batch;
    }
    queue->tail = batch;
    if (!port->batches++) {
        port->waiting_since = now_ms();
    }
}

static void remove_batch(Port *port, Queue *queue)
{
    Batch *batch = queue->head;

    queue->head = batch->next;
    queue->bytes -= batch->len;
    port->batches--;
    free(batch);
}

/* A record is a frame with its prefix */
static void enqueue(Switch *sw, int from, int to, const uint8_t *record,
                    size_t size)
{
    Port *port = &sw->ports[to];
    Queue *queue = &port->from[from];

    if (port->stalled && queue->bytes >= sw->queue_limit) {
        port->overflows++;
        return;
    }
    if (!queue->head || queue->tail->len + size > BATCH_SIZE) {
        add_batch(port, queue, MAX(size, BATCH_SIZE));
    }
    memcpy(queue->tail->data + queue->tail->len, record, size);
    queue->tail->len += size;
    queue->bytes += size;
}

static void forward(Switch *sw, int from, const uint8_t *record, size_t len)
{
    const uint8_t *frame = record + PREFIX;
    const Address *known;

    if (sw->capture) {
        capture_add(sw->capture, frame, len);
    }
    if (len < ETH_HLEN) {
        sw->ports[from].runts++;
        return;
    }
    learn(sw, frame + ETH_ALEN, from);
    known = frame[0] & 1 ? NULL : find_address(sw, frame);
    for (int to = 0; to < sw->count; to++) {
        if (to != from && (!known || known->port == to)) {
            enqueue(sw, from, to, record, PREFIX + len);
        }
    }
}

/* Returns how many bytes of the input were whole frames */
static size_t forward_input(Switch *sw, int from)
{
    const Port *port = &sw->ports[from];
    size_t used = 0;
    uint32_t len;

    while (port->input_len - used >= PREFIX) {
        memcpy(&len, port->input + used, PREFIX);
        len = ntohl(len);
        if (len > MAX_FRAME) {
            errx(EXIT_FAILURE, "node%d sent a frame of %" PRIu32 " bytes, and "
                 "the limit is %d", from, len, MAX_FRAME);
        }
        if (port->input_len - used < PREFIX + len) {
            break;
        }
        forward(sw, from, port->input + used, len);
        used += PREFIX + len;
    }
    return used;
}

static void receive(Switch *sw, int from)
{
    Port *port = &sw->ports[from];
    ssize_t got = recv(port->fd, port->input + port->input_len,
                       INPUT_SIZE - port->input_len, MSG_DONTWAIT);
    size_t used;

    if (got > 0) {
        port->input_len += got;
        used = forward_input(sw, from);
        port->input_len -= used;
        memmove(port->input, port->input + used, port->input_len);
    } else if (!got || errno == ECONNRESET) {
        port->input_ended = true;
        port->runts += port->input_len > 0;
    } else if (errno != EAGAIN) {
        err(EXIT_FAILURE, "cannot read from node%d", from);
    }
}

static void transmit(Switch *sw, int to)
{
    Port *port = &sw->ports[to];

    while (port->batches) {
        Queue *queue = &port->from[port->turn];
        Batch *batch = queue->head;

        if (batch) {
            ssize_t sent = send(port->fd, batch->data + batch->sent,
                                batch->len - batch->sent, MSG_DONTWAIT);

            if (sent < 0 && errno == EAGAIN) {
                port->stalled = now_ms() - port->waiting_since >= STALL_MS;
                return;
            }
            if (sent < 0 && errno != EPIPE && errno != ECONNRESET) {
                err(EXIT_FAILURE, "cannot write to node%d", to);
            }
            port->stalled = false;
            port->waiting_since = now_ms();
            batch->sent = sent < 0 ? batch->len : batch->sent + sent;
            if (batch->sent < batch->len) {
                continue;
            }
            remove_batch(port, queue);
        }
        port->turn = (port->turn + 1) % sw->count;
    }
}

static bool must_wait(const Switch *sw, int from)
{
    for (int to = 0; to < sw->count; to++) {
        const Port *port = &sw->ports[to];

        if (!port->stalled && port->from[from].bytes >= sw->queue_limit) {
            return true;
        }
    }
    return false;
}

/* Returns false if nothing can happen any more */
static bool wait_for_ports(const Switch *sw, struct pollfd *fds)
{
    bool backlog = false, open = false;

    for (int i = 0; i < sw->count; i++) {
        const Port *port = &sw->ports[i];

        fds[i].events = (port->input_ended || must_wait(sw, i) ? 0 : POLLIN) |
                        (port->batches ? POLLOUT : 0);
        fds[i].fd = fds[i].events ? port->fd : -1;
        backlog |= port->batches > 0;
        open |= fds[i].events != 0;
    }
    /* A socket has room long before poll() says so */
    if (open && poll(fds, sw->count, backlog ? TICK_MS : -1) < 0) {
        err(EXIT_FAILURE, "cannot wait for frames");
    }
    return open;
}

static void run(Switch *sw)
{
    struct pollfd fds[MAX_PORTS];

    while (wait_for_ports(sw, fds)) {
        for (int i = 0; i < sw->count; i++) {
            if (fds[i].events & POLLIN && fds[i].revents & ~POLLOUT) {
                receive(sw, i);
            }
        }
        /* First, so that a frame that has arrived is in the file */
        if (sw->capture) {
            capture_flush(sw->capture);
        }
        for (int i = 0; i < sw->count; i++) {
            transmit(sw, i);
        }
    }
}

static void report_drops(const Switch *sw)
{
    for (int i = 0; i < sw->count; i++) {
        const Port *port = &sw->ports[i];

        if (port->overflows) {
            printf("frames dropped because node%d took none for %d ms: %"
                   PRIu64 "\n", i, STALL_MS, port->overflows);
        }
        if (port->runts) {
            printf("frames dropped because node%d sent them incomplete: %"
                   PRIu64 "\n", i, port->runts);
        }
    }
}

static int parse_fd(const char *text)
{
    char extra;
    int fd;

    if (sscanf(text, "%9d%c", &fd, &extra) != 1 || fcntl(fd, F_GETFD) < 0) {
        errx(EXIT_FAILURE, "'%s' is not an open descriptor", text);
    }
    return fd;
}

int main(int argc, char **argv)
{
    static Switch sw;
    bool capturing = argc > 2 && !strcmp(argv[1], "-c");
    int first = capturing ? 3 : 1;

    sw.count = argc - first;
    if (sw.count < 1 || sw.count > MAX_PORTS) {
        errx(EXIT_FAILURE, "give [-c CAPTURE_FD] and 1 to %d PORT_FDs",
             MAX_PORTS);
    }
    for (int i = 0; i < sw.count; i++) {
        sw.ports[i].fd = parse_fd(argv[first + i]);
    }
    sw.queue_limit = PORT_BACKLOG / MAX(sw.count - 1, 1);
    /* Both are then errors of the write */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Or each burst would fault its batches in again */
    mallopt(M_TRIM_THRESHOLD, 2 * PORT_BACKLOG);
    if (capturing) {
        sw.capture = capture_open(parse_fd(argv[2]), MAX_FRAME);
    }
    run(&sw);
    if (sw.capture) {
        capture_close(sw.capture);
    }
    report_drops(&sw);
    return EXIT_SUCCESS;
}
