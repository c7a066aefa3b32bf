/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: which thread serves a link
 */

#ifndef HW_RDMA_RXE_FLUSH_POLL_H
#define HW_RDMA_RXE_FLUSH_POLL_H

#include "hw/rdma/link/link.h"
#include "hw/rdma/link/poll.h"
#include "hw/rdma/rxe-flush-thread.h"

typedef struct RxfPoller {
    Link *link;
    /* Does a bounded amount of work, and returns whether there is more */
    bool (*serve)(Link *link, bool in_thread);

    RxfWaker wake;
    QEMUBH *bh;
    QEMUTimer *tick;
    bool cpus_can_poll;
    bool on_cpus;
    bool scheduled;             /* a peer can undo our own kick */
    bool spinning;              /* a CPU that has halted */
    LinkPoll policy;

    RxfThreadClient client;
    bool threaded;
    bool awake;                 /* peers have been told that the thread is */
    bool on_loan;               /* to the main loop, for one serve() */
} RxfPoller;

/* For ever. The first two fields are the caller's to fill in. */
void rxf_poller_start(RxfPoller *poller, int eventfd);
/* Also for ever */
void rxf_poller_use_thread(RxfPoller *poller);
/* From serve() in the thread: the main loop is to do the rest */
void rxf_poller_needs_bql(RxfPoller *poller);
/* Frames have been sent, so answers may come soon */
void rxf_poller_expect(RxfPoller *poller);
/* Asks for serve(), soon */
void rxf_poller_schedule(RxfPoller *poller);

#endif
