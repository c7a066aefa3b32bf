/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the thread that serves a VM's NICs and links, and their lock
 */

#include "qemu/osdep.h"
#include <sys/epoll.h>

#include "qapi/error.h"
#include "qemu/main-loop.h"
#include "qemu/processor.h"
#include "qemu/rcu.h"
#include "qemu/thread.h"
#include "qemu/timer.h"

#include "hw/rdma/link/idle.h"
#include "hw/rdma/rxe-flush-thread.h"
#include "trace.h"

#define EVENTS_AT_ONCE 64

struct RxfLock {
    QemuMutex mutex;
    /* Held by whoever waits for that, or a thread that spins would keep it */
    QemuMutex turnstile;
};

bool rxf_thread_exists;

static struct {
    RxfLock lock;
    QemuThread thread;
    int wakers;                 /* an epoll descriptor */
    EventNotifier kick;
    bool kicked, waiting;
    QLIST_HEAD(, RxfThreadClient) clients;
    unsigned dma_bans;
    LinkIdle idle;
} engine;

static __thread unsigned lock_depth;
static __thread bool is_engine;

RxfLock *rxf_thread_lock(void)
{
    RxfLock *lock = &engine.lock;

    if (!lock_depth++) {
        /* This asserts that the BQL is held, and then that it is kept */
        if (!is_engine) {
            bql_block_unlock(true);
        }
        qemu_mutex_lock(&lock->turnstile);
        qemu_mutex_lock(&lock->mutex);
        qemu_mutex_unlock(&lock->turnstile);
    }
    return lock;
}

void rxf_thread_unlock(RxfLock *lock)
{
    if (!--lock_depth) {
        qemu_mutex_unlock(&lock->mutex);
        if (!is_engine) {
            bql_block_unlock(false);
        }
    }
}

bool rxf_in_thread(void)
{
    return is_engine;
}

void rxf_thread_kick(void)
{
    engine.kicked = true;
    if (engine.waiting) {
        engine.waiting = false;
        event_notifier_set(&engine.kick);
    }
}

void rxf_thread_ban_dma(bool banned)
{
    engine.dma_bans += banned ? 1 : -1;
}

bool rxf_thread_may_dma(void)
{
    return !engine.dma_bans;
}

void rxf_thread_add(RxfThreadClient *client)
{
    QLIST_INSERT_HEAD(&engine.clients, client, next);
    rxf_thread_kick();
}

void rxf_thread_remove(RxfThreadClient *client)
{
    QLIST_REMOVE(client, next);
}

/* Each write to an eventfd is an edge, so it never has to be read */
bool rxf_thread_add_waker(RxfWaker *waker)
{
    struct epoll_event event = { EPOLLIN | EPOLLET, { .ptr = waker } };

    return !epoll_ctl(engine.wakers, EPOLL_CTL_ADD,
                      event_notifier_get_fd(&waker->notifier), &event);
}

void rxf_thread_remove_waker(RxfWaker *waker)
{
    epoll_ctl(engine.wakers, EPOLL_CTL_DEL,
              event_notifier_get_fd(&waker->notifier), NULL);
}

void rxf_thread_collect(void)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count;

    do {
        count = epoll_wait(engine.wakers, events, ARRAY_SIZE(events), 0);
        for (int i = 0; i < count; i++) {
            ((RxfWaker *)events[i].data.ptr)->signalled = true;
            /* The edge that would have woken the thread is gone */
            rxf_thread_kick();
        }
    } while (count == ARRAY_SIZE(events));
}

/* Returns how long to wait before the next */
static int64_t rxf_thread_turn(void)
{
    RxfThreadClient *client;
    uint32_t requests = 0;
    bool worked = false;
    int64_t wait;

    RXF_LOCK_GUARD();
    RCU_READ_LOCK_GUARD();
    engine.waiting = false;
    rxf_thread_collect();
    engine.kicked = false;
    QLIST_FOREACH(client, &engine.clients, next) {
        worked |= client->serve(client, &requests);
    }
    wait = link_idle_after(&engine.idle, get_clock(), worked, requests);
    if (wait == LINK_IDLE_SPIN) {
        return wait;
    }
    QLIST_FOREACH(client, &engine.clients, next) {
        engine.kicked |= client->rest(client, wait == LINK_IDLE_SLEEP);
    }
    engine.waiting = !engine.kicked;
    return engine.waiting ? wait : LINK_IDLE_SPIN;
}

static void rxf_thread_wait(int64_t ns)
{
    GPollFD fds[] = {
        { .fd = event_notifier_get_fd(&engine.kick), .events = G_IO_IN },
        { .fd = engine.wakers, .events = G_IO_IN },
    };

    trace_rxf_thread_wait(ns);
    qemu_poll_ns(fds, ARRAY_SIZE(fds), ns);
    if (fds[0].revents) {
        event_notifier_test_and_clear(&engine.kick);
    }
}

static void *rxf_thread_run(void *opaque)
{
    is_engine = true;
    rcu_register_thread();
    for (;;) {
        int64_t wait = rxf_thread_turn();

        if (wait == LINK_IDLE_SPIN) {
            cpu_relax();
        } else {
            rxf_thread_wait(wait);
        }
    }
    return NULL;
}

bool rxf_thread_start(Error **errp)
{
    if (rxf_thread_exists) {
        return true;
    }
    engine.wakers = epoll_create1(EPOLL_CLOEXEC);
    if (engine.wakers < 0 || event_notifier_init(&engine.kick, false)) {
        error_setg_errno(errp, errno, "cannot start the NICs' thread");
        close(engine.wakers);
        return false;
    }
    qemu_mutex_init(&engine.lock.mutex);
    qemu_mutex_init(&engine.lock.turnstile);
    engine.idle.may_spin = g_get_num_processors() > 1;
    rxf_thread_exists = true;
    qemu_thread_create(&engine.thread, "rxe-flush", rxf_thread_run, NULL,
                       QEMU_THREAD_DETACHED);
    return true;
}
