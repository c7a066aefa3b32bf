/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: which thread serves a link
 */

#ifndef HW_RDMA_RXE_FLUSH_POLL_H
#define HW_RDMA_RXE_FLUSH_POLL_H

#include "qemu/event_notifier.h"

#include "hw/rdma/link/link.h"
#include "hw/rdma/link/poll.h"

typedef struct RxfPoller {
    Link *link;
    /* Does a bounded amount of work, and returns whether there is more */
    bool (*serve)(void *opaque);
    void *opaque;

    EventNotifier wake;
    QEMUBH *bh;
    QEMUTimer *tick;
    bool cpus_can_poll;
    bool on_cpus;
    bool scheduled;             /* on them: a peer can undo our own kick */
    bool spinning;              /* one of them, which has halted */
    LinkPoll policy;
} RxfPoller;

/* For ever. The first three fields are the caller's to fill in. */
void rxf_poller_start(RxfPoller *poller, int eventfd);
/* Frames have been sent, so answers may come soon */
void rxf_poller_expect(RxfPoller *poller);
/* Asks for serve(), soon */
void rxf_poller_schedule(RxfPoller *poller);

#endif
