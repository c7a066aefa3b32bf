/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Objects that are destroyed while another thread or node still needs them
 */

#include "races.h"

#define SESSIONS 2
/* The wr_id that ends the progress thread */
#define STOP SESSIONS

typedef struct Session {
    End *end;
    sem_t idle;
} Session;

static Session *sessions[SESSIONS];

static void *reap_farewells(void *cq)
{
    for (;;) {
        uint64_t number = AWAIT(cq).wr_id;
        Session *session;

        if (number == STOP) {
            return NULL;
        }
        session = __atomic_load_n(&sessions[number], __ATOMIC_SEQ_CST);
        if (!session) {
            FAIL("a completion of session %" PRIu64 ", which is closed",
                 number);
        }
        OK(sem_post(&session->idle));
    }
}

static void close_session(int number)
{
    Session *session = sessions[number];

    if (!wrong) {
        OK(sem_wait(&session->idle));
    }
    OK(ibv_destroy_qp(session->end->qp));
    __atomic_store_n(&sessions[number], NULL, __ATOMIC_SEQ_CST);
    free(session);
}

RACE(closed_under_poller, 1, "A session is freed once its QP is destroyed, "
     "though the progress thread may just have polled a completion of it.")
{
    struct ibv_cq *cq = event_cq();
    End *control = join(END_ON(cq), END());
    pthread_t progress;

    for (int i = 0; i < SESSIONS; i++) {
        sessions[i] = MADE(malloc(sizeof(Session)));
        sessions[i]->end = join(END_ON(cq), END());
        OK(sem_init(&sessions[i]->idle, 0, 0));
        receive_in_slots(sessions[i]->end->peer, 1);
    }
    progress = spawn(reap_farewells, cq);
    for (int i = 0; i < SESSIONS; i++) {
        End *remote = sessions[i]->end->peer;

        send_message(sessions[i]->end, i, IBV_SEND_SIGNALED);
        SAME(slot(remote, AWAIT(remote->cq).wr_id), payload(i), MESSAGE);
        close_session(i);
    }
    POST(control, RDMA_WRITE, .id = STOP, .length = 0);
    finish(progress);
}

typedef struct Transfer {
    End *end;
    struct ibv_mr *mr;
    sem_t done;
} Transfer;

static void *retire_transfer(void *opaque)
{
    Transfer *transfer = opaque;

    AWAIT(transfer->end->cq);
    if (wrong) {
        OK(sem_post(&transfer->done));
    }
    OK(ibv_dereg_mr(transfer->mr));
    if (!wrong) {
        OK(sem_post(&transfer->done));
    }
    return NULL;
}

static void destroy_end(End *end)
{
    OK(ibv_destroy_qp(end->qp));
    OK(ibv_dereg_mr(end->mr));
}

RACE(pd_freed_first, 1, "The progress thread marks a transfer done before it "
     "deregisters its region, and the caller goes on to free the PD.")
{
    End *source = join(END(), END());
    uint8_t *copy = map_memory(PAGE);
    Transfer transfer = {
        .end = source->peer,
        .mr = region(copy, PAGE, IBV_ACCESS_LOCAL_WRITE),
    };
    pthread_t progress;

    OK(sem_init(&transfer.done, 0, 0));
    progress = spawn(retire_transfer, &transfer);
    POST(transfer.end, RDMA_READ, .local = copy, .length = PAGE,
         .lkey = transfer.mr->lkey);
    while (sem_trywait(&transfer.done)) {
        sched_yield();
    }
    SAME(copy, source->buf, PAGE);
    destroy_end(transfer.end);
    destroy_end(source);
    OK(ibv_dealloc_pd(pd));
    finish(progress);
}

RACE(left_before_peer_read, 2, "Each rank READs the other's share, and cleans "
     "up when it is done itself. A slower rank finds the region gone.")
{
    End *end = END();
    uint8_t *theirs = end->buf + PAGE;
    struct ibv_mr *results;

    memcpy(end->buf, payload(node), PAGE);
    across(end);
    POST(end, RDMA_READ, .local = theirs, .length = PAGE);
    AWAIT(end->cq);
    SAME(theirs, payload(!node), PAGE);
    results = new_pool();
    memcpy(results->addr, end->buf, 2 * PAGE);
    if (!wrong) {
        barrier();
    }
    OK(ibv_dereg_mr(end->mr));
    OK(ibv_destroy_qp(end->qp));
}
