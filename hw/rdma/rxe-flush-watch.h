/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: which thread answers a link's bell
 */

#ifndef HW_RDMA_RXE_FLUSH_WATCH_H
#define HW_RDMA_RXE_FLUSH_WATCH_H

#include "qemu/event_notifier.h"

#include "hw/rdma/link/link.h"

typedef struct RxfWatch {
    Link *link;
    /* Does a bounded amount of work, and returns whether there is more */
    bool (*serve)(void *opaque);
    void *opaque;

    EventNotifier wake;
    QEMUBH *bh;
    QEMUTimer *tick;
    bool cpus_can_watch;
    bool on_cpus;
    bool scheduled;             /* on them: a peer can undo our own knock */
    bool spinning;              /* one of them, which has halted */
    uint64_t serves, serves_at_tick; /* since they took over */
    int64_t active_at;
    int64_t debt;               /* time taken from a running guest */
    int64_t rest_ns, rest_until;
} RxfWatch;

/* For ever. The first three fields are the caller's to fill in. */
void rxf_watch_start(RxfWatch *watch, int eventfd);
/* Frames have been sent, so answers may come soon */
void rxf_watch_expect(RxfWatch *watch);
/* Asks for serve(), soon */
void rxf_watch_schedule(RxfWatch *watch);

#endif
