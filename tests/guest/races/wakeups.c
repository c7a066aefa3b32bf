/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Threads that go to sleep on a CQ for which no event will come
 */

#include "races.h"

#define CALLS 3
#define SAMPLES 6
/* This is why the collector usually keeps up */
#define SAMPLING_PERIOD_US 1000

static void *answer_calls(void *end)
{
    echo(end, CALLS);
    return NULL;
}

static struct ibv_wc blocking_read(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    while (!ibv_poll_cq(cq, 1, &wc)) {
        OK(ibv_req_notify_cq(cq, 0));
        if (!wrong && ibv_poll_cq(cq, 1, &wc)) {
            break;
        }
        take_event(cq);
    }
    return SUCCEEDED(wc);
}

RACE(poll_then_arm, 1, "A CQ is polled, armed and slept on, so a completion "
     "between the poll and the arming wakes nobody.")
{
    End *end = join(END(), END())->peer;
    pthread_t server;

    receive_in_slots(end, CALLS);
    receive_in_slots(end->peer, CALLS);
    server = spawn(answer_calls, end->peer);
    for (int call = 0; call < CALLS; call++) {
        send_message(end, call + 1, 0);
        SAME(slot(end, blocking_read(end->cq).wr_id), payload(call + 1),
             MESSAGE);
    }
    finish(server);
}

static void *collect_samples(void *opaque)
{
    End *end = opaque;
    struct ibv_wc batch[4];

    for (int taken = 0; taken < SAMPLES;) {
        int count;

        take_event(end->cq);
        OK(ibv_req_notify_cq(end->cq, 0));
        do {
            count = ibv_poll_cq(end->cq, ARRAY_SIZE(batch), batch);
            for (int i = 0; i < count; i++, taken++) {
                SAME(slot(end, SUCCEEDED(batch[i]).wr_id), payload(taken),
                     MESSAGE);
            }
        } while (!wrong && count);
    }
    return NULL;
}

RACE(one_batch_per_event, 1, "Each event is followed by one poll, which leaves "
     "completions behind when more than a batch have piled up.")
{
    End *end = join(END(), END());
    pthread_t collector;

    receive_in_slots(end->peer, SAMPLES);
    OK(ibv_req_notify_cq(end->peer->cq, 0));
    collector = spawn(collect_samples, end->peer);
    for (int i = 0; i < SAMPLES; i++) {
        send_message(end, i, IBV_SEND_SIGNALED);
        AWAIT(end->cq);
        usleep(SAMPLING_PERIOD_US);
    }
    finish(collector);
}
