/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Races between a request and the program's own record of it
 */

#include "races.h"

#define CALLS 2
#define SLICES 2
#define MESSAGES 4

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* What each caller sleeps on, by the number of its call */
static sem_t *waiters[CALLS];
static pthread_barrier_t started;

static void track(int call, sem_t *answered)
{
    pthread_mutex_lock(&lock);
    waiters[call] = answered;
    pthread_mutex_unlock(&lock);
}

static void *dispatch_replies(void *opaque)
{
    End *end = opaque;

    pthread_barrier_wait(&started);
    for (int i = 0; i < CALLS; i++) {
        uint64_t call = SPIN(end->cq).wr_id;

        pthread_mutex_lock(&lock);
        if (!waiters[call]) {
            FAIL("a reply to call %" PRIu64 ", which nobody made", call);
        }
        OK(sem_post(waiters[call]));
        waiters[call] = NULL;
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void *answer_calls(void *end)
{
    echo(end, CALLS);
    return NULL;
}

RACE(tracked_after_post, 1, "A call is entered in the table after its post, "
     "and the progress thread may have its reply by then.")
{
    End *end = join(END(), END());
    pthread_t server, progress;
    sem_t answered;

    OK(sem_init(&answered, 0, 0));
    OK(pthread_barrier_init(&started, NULL, 2));
    memset(end->buf, 0, CALLS * MESSAGE);
    receive_in_slots(end, CALLS);
    receive_in_slots(end->peer, CALLS);
    server = spawn(answer_calls, end->peer);
    progress = spawn(dispatch_replies, end);
    pthread_barrier_wait(&started);
    for (int call = 0; call < CALLS; call++) {
        if (!wrong) {
            track(call, &answered);
        }
        send_message(end, call, 0);
        if (wrong) {
            track(call, &answered);
        }
        OK(sem_wait(&answered));
        SAME(slot(end, call), payload(call), MESSAGE);
    }
    finish(progress);
    finish(server);
}

static int slices_left;

static void *complete_transfer(void *opaque)
{
    End *end = opaque;

    do {
        SPIN(end->cq);
    } while (__atomic_sub_fetch(&slices_left, 1, __ATOMIC_SEQ_CST));
    SAME(end->buf, end->peer->buf, SLICES * PAGE);
    return NULL;
}

RACE(counted_by_slice, 1, "A transfer counts each slice as it posts it, so "
     "the count can reach zero before the last is posted.")
{
    End *end = join(END(), END())->peer;
    pthread_t progress = spawn(complete_transfer, end);

    if (!wrong) {
        __atomic_add_fetch(&slices_left, SLICES, __ATOMIC_SEQ_CST);
    }
    for (int i = 0; i < SLICES; i++) {
        if (wrong) {
            __atomic_add_fetch(&slices_left, 1, __ATOMIC_SEQ_CST);
        }
        POST(end, RDMA_READ, .local = end->buf + i * PAGE, .length = PAGE,
             .remote = end->remote.addr + i * PAGE);
    }
    finish(progress);
}

static void *send_numbered(void *end)
{
    static int next;

    for (int i = 0; i < MESSAGES; i++) {
        int number;

        pthread_mutex_lock(&lock);
        number = next++;
        if (wrong) {
            pthread_mutex_unlock(&lock);
        }
        send_message(end, number, 0);
        if (!wrong) {
            pthread_mutex_unlock(&lock);
        }
    }
    return NULL;
}

RACE(posted_outside_lock, 1, "Two threads number their messages under a lock "
     "and post them outside it, so the stream can be out of order.")
{
    End *end = join(END(), END());
    pthread_t first, second;

    receive_in_slots(end->peer, 2 * MESSAGES);
    first = spawn(send_numbered, end);
    second = spawn(send_numbered, end);
    for (int i = 0; i < 2 * MESSAGES; i++) {
        SAME(slot(end->peer, AWAIT(end->peer->cq).wr_id), payload(i), MESSAGE);
    }
    finish(first);
    finish(second);
}

/* Messages wait here while the send queue's credits are used up */
static struct {
    int credits, head, tail;
    int numbers[MESSAGES];
} backlog = { .credits = 2 };

static void *return_credits(void *opaque)
{
    End *end = opaque;

    for (int i = 0; i < MESSAGES; i++) {
        AWAIT(end->cq);
        pthread_mutex_lock(&lock);
        if (backlog.head < backlog.tail) {
            send_message(end, backlog.numbers[backlog.head++],
                         IBV_SEND_SIGNALED);
        } else {
            backlog.credits++;
        }
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

/* With the lock held */
static bool try_send(End *end, int number)
{
    if (!backlog.credits || backlog.head < backlog.tail) {
        return false;
    }
    backlog.credits--;
    send_message(end, number, IBV_SEND_SIGNALED);
    return true;
}

static void submit(End *end, int number)
{
    bool sent;

    pthread_mutex_lock(&lock);
    sent = try_send(end, number);
    pthread_mutex_unlock(&lock);
    if (sent) {
        return;
    }
    pthread_mutex_lock(&lock);
    if (wrong || !try_send(end, number)) {
        backlog.numbers[backlog.tail++] = number;
    }
    pthread_mutex_unlock(&lock);
}

RACE(stranded_backlog, 1, "A message that found no credit joins the backlog "
     "without looking again, and the last credit may have just come back.")
{
    End *end = join(END(), END());
    pthread_t progress;

    receive_in_slots(end->peer, MESSAGES);
    progress = spawn(return_credits, end);
    for (int i = 0; i < MESSAGES; i++) {
        submit(end, i);
    }
    for (int i = 0; i < MESSAGES; i++) {
        SAME(slot(end->peer, AWAIT(end->peer->cq).wr_id), payload(i), MESSAGE);
    }
    finish(progress);
}

RACE(reply_before_ack, 2, "A call is freed by its reply, as if its SEND had "
     "always completed before that.")
{
    End *end = across(END());
    int references[CALLS] = { 0 };

    receive_in_slots(end, CALLS);
    barrier();
    if (node) {
        echo(end, CALLS);
        return;
    }
    for (int call = 0; call < CALLS; call++) {
        references[call] = wrong ? 1 : 2;
        send_message(end, call, IBV_SEND_SIGNALED);
        while (references[call]) {
            struct ibv_wc wc = AWAIT(end->cq);

            if (!references[wc.wr_id]) {
                FAIL("a completion of call %" PRIu64 ", which was freed",
                     wc.wr_id);
            }
            if (wc.opcode == IBV_WC_RECV || !wrong) {
                references[wc.wr_id]--;
            }
        }
        SAME(slot(end, call), payload(call), MESSAGE);
    }
}
