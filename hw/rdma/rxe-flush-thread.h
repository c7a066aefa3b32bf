/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the thread that serves a VM's NICs and links, and their lock
 *
 * Until the thread is started, the BQL is their lock and this one does nothing.
 * From then on this one is needed too, and comes after the BQL. Its holder may
 * take it again, but must not take or drop the BQL. The thread never has the
 * BQL, so it leaves whatever needs that to a bottom half.
 */

#ifndef HW_RDMA_RXE_FLUSH_THREAD_H
#define HW_RDMA_RXE_FLUSH_THREAD_H

#include "qemu/event_notifier.h"
#include "qemu/queue.h"

typedef struct RxfLock RxfLock;

extern bool rxf_thread_exists;

RxfLock *rxf_thread_lock(void);
void rxf_thread_unlock(RxfLock *lock);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RxfLock, rxf_thread_unlock)

/* Returns NULL if there is nothing to unlock */
static inline RxfLock *rxf_lock(void)
{
    return rxf_thread_exists ? rxf_thread_lock() : NULL;
}

#define RXF_LOCK_GUARD() \
    G_GNUC_UNUSED g_autoptr(RxfLock) rxf_guard = rxf_lock()

/* Whether the caller is the thread. Any other has the BQL. */
bool rxf_in_thread(void);

typedef struct RxfThreadClient RxfThreadClient;

struct RxfThreadClient {
    /* Does a bounded amount of work, and returns whether there was any */
    bool (*serve)(RxfThreadClient *client, uint32_t *requests);
    /* Before a nap, or a @sleep with no end. True: work has just come. */
    bool (*rest)(RxfThreadClient *client, bool sleep);
    QLIST_ENTRY(RxfThreadClient) next;
};

/* An eventfd that wakes the thread */
typedef struct RxfWaker {
    EventNotifier notifier;
    bool signalled;             /* its owner clears this */
} RxfWaker;

/* For ever, if it has not been yet. The caller must not be in a guard. */
bool rxf_thread_start(Error **errp);

/* The rest need the lock */
void rxf_thread_add(RxfThreadClient *client);
void rxf_thread_remove(RxfThreadClient *client);
bool rxf_thread_add_waker(RxfWaker *waker);
void rxf_thread_remove_waker(RxfWaker *waker);
/* Brings every waker's flag up to date, as each turn does first */
void rxf_thread_collect(void);
/* Asks for another turn */
void rxf_thread_kick(void);
/*
 * For a NIC whose DMA begins or ceases to need the BQL. That holds for all the
 * NICs, since one's work can run another's through the persistence domain.
 */
void rxf_thread_ban_dma(bool banned);
bool rxf_thread_may_dma(void);

#endif
