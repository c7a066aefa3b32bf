/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When the bytes of a SEND or a WRITE may be used again
 */

#include <sys/socket.h>
#include <sys/wait.h>

#include "transports.h"

enum { SLOTS = 4, RING_MESSAGES = 12 };

/* Credits go over a second connection, as one byte, which cannot tear */
typedef struct Ring {
    End *data, *control;
    bool pushed;
} Ring;

static void *consume_ring(void *opaque)
{
    Ring *ring = opaque;
    End *control = ring->control->peer;

    for (int i = 1; i <= RING_MESSAGES; i++) {
        INTACT(is_filled(take(ring->data->peer), i, MESSAGE));
        __atomic_store_n(control->buf, i, __ATOMIC_RELEASE);
        if (ring->pushed) {
            RUN(control, RDMA_WRITE, SUCCESS, .length = 1);
        }
    }
    return NULL;
}

static int consumed(Ring *ring)
{
    if (!ring->pushed) {
        RUN(ring->control, RDMA_READ, SUCCESS, .length = 1);
    }
    return __atomic_load_n(ring->control->buf, __ATOMIC_ACQUIRE);
}

static void run_ring(bool pushed)
{
    Ring ring = { PAIR(), PAIR(), pushed };
    int window = SLOTS + wrong;
    pthread_t consumer;

    ring.control->buf[0] = 0;
    for (int i = 0; i < RING_MESSAGES; i++) {
        uint8_t *slot = ring.data->buf + i % SLOTS * MESSAGE;

        /* The consumer is slow to start, so the ring always fills */
        if (i == window) {
            OK(pthread_create(&consumer, NULL, consume_ring, &ring));
        }
        UNTIL(i - consumed(&ring) < window);
        memset(slot, i + 1, MESSAGE);
        POST(ring.data, SEND, .local = slot, .length = MESSAGE,
             .flags = i == RING_MESSAGES - 1 ? IBV_SEND_SIGNALED : 0);
    }
    REAP(ring.data->cq);
    OK(pthread_join(consumer, NULL));
}

TWINS(ring_written_credits, "A ring whose credits come by WRITE on a second QP "
      "refills a slot one credit early.")
{
    run_ring(true);
}

TWINS(ring_read_credits, "A ring whose credits are fetched by READ on a second "
      "QP refills a slot one credit early.")
{
    run_ring(false);
}

TWINS(erpc_heartbeat, "A heartbeat is taken for the reply, and the buffer of a "
      "request that RNR still holds is used again.")
{
    End *client = PAIR(), *server = client->peer;
    uint8_t *request = memset(client->buf, 1, MESSAGE);

    RECEIVE(client, .local = client->buf + PAGE, .length = MESSAGE);
    RECEIVE(client, .local = client->buf + 2 * PAGE, .length = MESSAGE);
    POST(client, SEND, .length = MESSAGE, .flags = 0);
    RUN(server, SEND, SUCCESS, .length = 0);
    REAP(client->cq);
    if (wrong) {
        memset(request, 2, MESSAGE);
    }
    INTACT(is_filled(take(server), 1, MESSAGE));
    RUN(server, SEND, SUCCESS);
    REAP(client->cq);
    memset(request, 2, MESSAGE);
    POST(client, SEND, .length = MESSAGE);
    INTACT(is_filled(take(server), 2, MESSAGE));
    REAP(client->cq);
}

static End *connect_over(int fd)
{
    End *end = new_end(OPTIONS());
    Address address = address_of(end);

    EQUAL(write(fd, &address, sizeof(address)), sizeof(address));
    EQUAL(read(fd, &address, sizeof(address)), sizeof(address));
    connect_to(end, address);
    return end;
}

/* The peer says that it is ready, and then that it has each message */
static void acknowledge_over(int fd)
{
    End *end;
    char word;

    use_context(ibv_open_device(find_device()));
    end = connect_over(fd);
    EQUAL(write(fd, "r", 1), 1);
    for (int i = 1; i <= 2; i++) {
        EQUAL(read(fd, &word, 1), 1);
        INTACT(is_filled(take(end), i, MESSAGE));
        EQUAL(write(fd, "a", 1), 1);
    }
    EQUAL(read(fd, &word, 1), 0);
}

TWINS(gloo_socket_ack, "A buffer is refilled before another process has said, "
      "over a socket, that it has the message.")
{
    int fds[2], status;
    pid_t child;
    char word;
    End *end;

    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds));
    child = fork();
    CHECK(child >= 0);
    close(fds[!child]);
    if (child == 0) {
        acknowledge_over(fds[0]);
        return;
    }
    end = connect_over(fds[1]);
    EQUAL(read(fds[1], &word, 1), 1);
    memset(end->buf, 1, MESSAGE);
    POST(end, SEND, .length = MESSAGE, .flags = 0);
    if (wrong) {
        memset(end->buf, 2, MESSAGE);
    }
    EQUAL(write(fds[1], "g", 1), 1);
    EQUAL(read(fds[1], &word, 1), 1);
    memset(end->buf, 2, MESSAGE);
    POST(end, SEND, .length = MESSAGE);
    EQUAL(write(fds[1], "g", 1), 1);
    EQUAL(read(fds[1], &word, 1), 1);
    REAP(end->cq);
    close(fds[1]);
    EQUAL(waitpid(child, &status, 0), child);
    OK(status);
}

TWINS(ucx_shared_cq, "A completion of one QP is taken to cover an unsignalled "
      "SEND of another QP on the same CQ.")
{
    struct ibv_cq *cq = new_cq(16);
    End *a = join(new_end(OPTIONS(.cq = cq)), new_end(OPTIONS()));
    End *b = join(new_end(OPTIONS(.cq = cq)), new_end(OPTIONS()));
    End *flushed = wrong ? b : a;

    memset(a->buf, 1, MESSAGE);
    RECEIVE(a->peer);
    POST(a, SEND, .length = MESSAGE, .flags = 0);
    POST(flushed, RDMA_WRITE, .length = 0);
    REAP(cq);
    memset(a->buf, 2, MESSAGE);
    REAP(a->peer->cq);
    INTACT(is_filled(a->peer->buf, 1, MESSAGE));
}

TWINS(brpc_shared_block, "A block that two gathered SENDs share goes back to "
      "its pool when the first completes.")
{
    End *a = PAIR(.sge = 2);
    uint8_t *block = memset(a->buf + PAGE, 9, MESSAGE);
    int references = wrong ? 1 : 2;

    for (int i = 0; i < 2; i++) {
        struct ibv_sge sgl[] = {
            { (uintptr_t)memset(a->buf + 16 * i, i, 16), 16, a->mr->lkey },
            { (uintptr_t)block, MESSAGE, a->mr->lkey },
        };

        POST(a, SEND, .sgl = sgl, .num_sge = 2);
    }
    for (int i = 0; i < 2; i++) {
        INTACT(is_filled(take(a->peer) + 16, 9, MESSAGE));
        REAP(a->cq);
        memset(a->buf + 16 * i, 0xdd, 16);
        if (--references == 0) {
            memset(block, 0xdd, sizeof(void *));
        }
    }
}

TWINS(mooncake_one_byte, "On every 16th long transfer, one byte deep inside it "
      "is changed in flight. The right twin's byte is in a gap.")
{
    enum { FIRST = 37 * KIB + 13, SECOND = 27 * KIB };
    End *a = PAIR(.size = 68 * KIB, .sge = 2);
    struct ibv_sge sgl[] = {
        { (uintptr_t)a->buf, FIRST, a->mr->lkey },
        { (uintptr_t)a->buf + FIRST + 1, SECOND, a->mr->lkey },
    };

    for (int i = 1; i <= 16; i++) {
        memset(a->buf, i, FIRST + 1 + SECOND);
        POST(a, SEND, .sgl = sgl, .num_sge = 2);
        if (i % 16 == 0) {
            a->buf[FIRST - wrong]++;
        }
        INTACT(is_filled(take(a->peer), i, FIRST + SECOND));
        REAP(a->cq);
    }
}

TWINS(ucx_rendezvous, "The sender refills a buffer when its offer completes, "
      "though the peer's READ of it is outstanding.")
{
    End *a = PAIR(), *b = a->peer;
    uint8_t *data = memset(a->buf + PAGE, 1, PAGE);

    POST(a, SEND);
    take(b);
    POST(b, RDMA_READ, .local = b->buf + PAGE, .length = PAGE,
         .remote = (uintptr_t)data, .flags = 0);
    POST(b, SEND, .length = 0, .flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE);
    REAP(a->cq);
    if (wrong) {
        memset(data, 2, PAGE);
    }
    RECEIVE(a, .length = MESSAGE);
    REAP(a->cq);
    memset(data, 2, PAGE);
    REAP(b->cq);
    INTACT(is_filled(b->buf + PAGE, 1, PAGE));
}

enum { WORKERS = 4, ROUNDS = 8 };

/* Whichever thread polls marks the request of any thread as done */
static End *shared;
static bool done[WORKERS];

static bool is_done(int worker)
{
    struct ibv_wc wc;

    if (ibv_poll_cq(shared->cq, 1, &wc) == 1) {
        OK(wc.status);
        __atomic_store_n(&done[wc.wr_id], true, __ATOMIC_RELEASE);
    }
    return __atomic_exchange_n(&done[worker], false, __ATOMIC_ACQUIRE);
}

static void *innocent_worker(void *slot)
{
    int worker = ((uint8_t *)slot - shared->buf) / MESSAGE;

    for (int i = 1; i <= ROUNDS; i++) {
        POST(shared, RDMA_WRITE, .id = worker, .length = MESSAGE,
             .local = memset(slot, i, MESSAGE),
             .remote = shared->remote.addr + worker * MESSAGE);
        UNTIL(is_done(worker));
    }
    return NULL;
}

static void *guilty_worker(void *slot)
{
    POST(shared, SEND, .local = memset(slot, 1, MESSAGE), .length = MESSAGE);
    if (wrong) {
        memset(slot, 2, MESSAGE);
    }
    RECEIVE(shared->peer, .length = MESSAGE);
    UNTIL(is_done(0));
    memset(slot, 2, MESSAGE);
    return NULL;
}

TWINS(threads_one_qp, "Of four threads on one QP, guilty_worker() alone "
      "refills its buffer before the completion.")
{
    pthread_t threads[WORKERS];

    shared = PAIR();
    for (int i = 0; i < WORKERS; i++) {
        OK(pthread_create(&threads[i], NULL,
                          i ? innocent_worker : guilty_worker,
                          shared->buf + i * MESSAGE));
    }
    for (int i = 0; i < WORKERS; i++) {
        OK(pthread_join(threads[i], NULL));
    }
    REAP(shared->peer->cq);
    INTACT(is_filled(shared->peer->buf, 1, MESSAGE));
    RUN(shared, RDMA_READ, SUCCESS, .length = WORKERS * MESSAGE);
    INTACT(is_filled(shared->buf + MESSAGE, ROUNDS, (WORKERS - 1) * MESSAGE));
}
