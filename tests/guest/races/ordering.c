/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Orders that usually hold, and that nothing promises
 */

#include "races.h"

#define STEPS 3

RACE(notice_on_other_rail, 2, "Data goes by one NIC and the notice of it by "
     "another, which may be the faster.")
{
    End *control = across(END()), *data, *notices;

    use_rail(1);
    data = across(END());
    notices = wrong ? control : data;
    if (node) {
        for (int step = 0; step < STEPS; step++) {
            RECEIVE(notices, .length = 0);
        }
    } else {
        memcpy(data->buf, payload(0), STEPS * KIB);
    }
    barrier();
    for (int step = 0; step < STEPS; step++) {
        size_t offset = step * KIB;

        if (!node) {
            POST(data, RDMA_WRITE, .local = data->buf + offset, .length = KIB,
                 .remote = data->remote.addr + offset, .flags = 0);
            POST(notices, SEND, .length = 0);
        }
        SPIN(notices->cq);
        SAME(data->buf + offset, payload(0) + offset, KIB);
    }
}

RACE(stripes_in_order, 1, "A message is striped over two QPs, and put together "
     "in the order of their completions.")
{
    enum { LANES = 2 };
    struct ibv_cq *cq = event_cq();
    End *lanes[LANES];

    for (int lane = 0; lane < LANES; lane++) {
        lanes[lane] = join(END(), END_ON(cq));
    }
    for (int step = 0; step < STEPS; step++) {
        uint8_t message[LANES][MESSAGE];

        for (int lane = 0; lane < LANES; lane++) {
            RECEIVE(lanes[lane]->peer, .id = lane);
        }
        for (int lane = 0; lane < LANES; lane++) {
            send_message(lanes[lane], step * LANES + lane, 0);
        }
        for (int i = 0; i < LANES; i++) {
            int lane = SPIN(cq).wr_id;

            memcpy(message[wrong ? i : lane], lanes[lane]->peer->buf, MESSAGE);
        }
        SAME(message, payload(step * LANES), sizeof(message));
    }
}

/* The consumer has a ring, and WRITEs its head to the producer's first byte */
enum { RING = 4, ENTRIES = 6, ROUNDS = 2 };

static void produce(End *end, int round)
{
    for (int tail = 0; tail < ENTRIES; tail++) {
        int head;

        do {
            head = __atomic_load_n(end->buf, __ATOMIC_ACQUIRE);
            CHECK(head <= tail);
        } while (tail - head == RING);
        POST(end, RDMA_WRITE_WITH_IMM, .length = MESSAGE,
             .local = (void *)payload(round * ENTRIES + tail),
             .remote = end->remote.addr + tail % RING * MESSAGE,
             .flags = IBV_SEND_INLINE);
    }
}

static void consume(End *end, int round)
{
    for (uint8_t head = 0; head < ENTRIES;) {
        SPIN(end->cq);
        SAME(slot(end, head % RING), payload(round * ENTRIES + head), MESSAGE);
        if (++head % (RING / 2) == 0) {
            POST(end, RDMA_WRITE, .local = &head, .length = 1,
                 .flags = IBV_SEND_INLINE);
        }
    }
    if (!wrong) {
        /* A READ is answered only when the WRITEs before it have landed */
        POST(end, RDMA_READ, .local = slot(end, RING), .length = 1);
        SPIN(end->cq);
    }
}

RACE(late_head_update, 2, "A ring is cleared for the next round after a "
     "barrier by TCP, while the last WRITE of its head may be on its way.")
{
    End *end;

    use_rail(1);
    end = across(END());
    for (int i = 0; node && i < ROUNDS * ENTRIES; i++) {
        RECEIVE(end, .length = 0);
    }
    for (int round = 0; round < ROUNDS; round++) {
        barrier();
        if (node) {
            consume(end, round);
        } else {
            __atomic_store_n(end->buf, 0, __ATOMIC_RELEASE);
            produce(end, round);
        }
    }
}

static void offer_blocks(End *end)
{
    for (int step = 0; step < STEPS; step++) {
        memcpy(end->buf, payload(step), PAGE);
        POST(end, SEND, .length = 0, .flags = 0);
        AWAIT(end->cq);
    }
}

static void fetch_blocks(End *end)
{
    int offers = 0, blocks = 0;

    while (blocks < STEPS) {
        struct ibv_wc wc = AWAIT(end->cq);

        if (wc.opcode == IBV_WC_RECV) {
            POST(end, RDMA_READ, .local = end->buf + offers++ * PAGE,
                 .length = PAGE);
            POST(end, SEND, .length = 0, .flags = wrong ? 0 : IBV_SEND_FENCE);
        } else {
            SAME(end->buf + blocks * PAGE, payload(blocks), PAGE);
            blocks++;
        }
    }
}

RACE(release_before_read, 2, "The SEND that releases the peer's buffer follows "
     "the READ of it with no fence.")
{
    End *end = across(END());

    for (int step = 0; step < STEPS; step++) {
        RECEIVE(end, .local = end->buf + STEPS * PAGE, .length = 0);
    }
    barrier();
    if (node) {
        offer_blocks(end);
    } else {
        fetch_blocks(end);
    }
}
