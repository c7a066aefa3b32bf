/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Sleeping on a completion channel: in ibv_get_cq_event, poll or epoll_wait
 */

/* Or the headers would define poll themselves */
#undef _FORTIFY_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "witness.h"

/* A shorter wait is a pause between polls, and needs no event to end it */
#define SHORTEST_MS 50

typedef struct Watched {
    struct Watched *next;
    struct ibv_cq *cq;
    int epoll;                  /* the last that its channel was added to */
} Watched;

/* On some descriptors, or else on an epoll instance */
typedef struct Sleep {
    const struct pollfd *fds;
    nfds_t count;
    int epoll;
    bool timed_out;
} Sleep;

static Watched *_Atomic watched;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* A signal handler may poll while its thread has the lock */
static THREAD_LOCAL bool locked;

static void take_lock(void)
{
    locked = true;
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
    locked = false;
}

/* The parent's CQs are not the child's to sleep on */
static void forget_all(void)
{
    watched = NULL;
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void __attribute__((constructor)) prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_all);
}

static void add(Watched *it)
{
    take_lock();
    it->next = watched;
    for (Watched *other = watched; other; other = other->next) {
        if (other->cq->channel == it->cq->channel) {
            it->epoll = other->epoll;
        }
    }
    watched = it;
    drop_lock();
}

void watch_cq(struct ibv_cq *cq)
{
    Watched *it = cq->channel ? malloc(sizeof(*it)) : NULL;

    if (it) {
        *it = (Watched) { .cq = cq, .epoll = -1 };
        add(it);
    }
}

/* Takes out the first that is @cq, or is in @context */
static Watched *take(const struct ibv_cq *cq, const struct ibv_context *context)
{
    Watched *it, *before = NULL;

    take_lock();
    for (it = watched; it && it->cq != cq && it->cq->context != context;
         it = it->next) {
        before = it;
    }
    if (it && before) {
        before->next = it->next;
    } else if (it) {
        watched = it->next;
    }
    drop_lock();
    return it;
}

INTERPOSED int ibv_destroy_cq(struct ibv_cq *cq)
{
    Watched *it = take(cq, NULL);
    int result = REAL(ibv_destroy_cq, find_verb)(cq);

    if (it && result) {
        add(it);
    } else {
        free(it);
    }
    return result;
}

INTERPOSED int ibv_close_device(struct ibv_context *context)
{
    for (Watched *it; (it = take(NULL, context));) {
        free(it);
    }
    return REAL(ibv_close_device, find_verb)(context);
}

static bool covers(const Sleep *sleep, const Watched *it)
{
    for (nfds_t i = 0; i < sleep->count; i++) {
        if (sleep->fds[i].fd == it->cq->channel->fd) {
            return true;
        }
    }
    return sleep->epoll >= 0 && sleep->epoll == it->epoll;
}

static void tell(const Sleep *sleep, enum rxf_note_type type, const char *stack)
{
    take_lock();
    for (Watched *it = watched; it; it = it->next) {
        if (covers(sleep, it)) {
            note(it->cq->context, RXF_ABOUT_CQ, it->cq->handle, type,
                 type == RXF_NOTE_WAKE ? sleep->timed_out
                                       : it->cq->channel->refcnt == 1, stack);
        }
    }
    drop_lock();
}

static void wake(void *sleep)
{
    tell(sleep, RXF_NOTE_WAKE, NULL);
}

static bool is_watched(const Sleep *sleep, int timeout)
{
    Watched *it;

    if (!watched || locked || (timeout >= 0 && timeout < SHORTEST_MS)) {
        return false;
    }
    take_lock();
    for (it = watched; it && !covers(sleep, it); it = it->next) {
        continue;
    }
    drop_lock();
    return it;
}

/* Gives what @call returns. A thread that is cancelled in it wakes too. */
#define SLEEP(sleep, call, is_timed) ({ \
    int result; \
    tell(sleep, RXF_NOTE_SLEEP, STACK()); \
    pthread_cleanup_push(wake, sleep); \
    result = call; \
    (sleep)->timed_out = (is_timed) && !result; \
    pthread_cleanup_pop(true); \
    result; \
})

INTERPOSED int ibv_get_cq_event(struct ibv_comp_channel *channel,
                                struct ibv_cq **cq, void **cq_context)
{
    typeof(ibv_get_cq_event) *get = REAL(ibv_get_cq_event, find_verb);
    Sleep sleep = { &(struct pollfd) { .fd = channel->fd }, 1, -1, false };

    if (!is_watched(&sleep, -1) || fcntl(channel->fd, F_GETFL) & O_NONBLOCK) {
        return get(channel, cq, cq_context);
    }
    return SLEEP(&sleep, get(channel, cq, cq_context), false);
}

INTERPOSED int poll(struct pollfd *fds, nfds_t count, int timeout)
{
    typeof(poll) *real_poll = REAL(poll, find_next);
    Sleep sleep = { fds, count, -1, false };

    return is_watched(&sleep, timeout)
           ? SLEEP(&sleep, real_poll(fds, count, timeout), true)
           : real_poll(fds, count, timeout);
}

INTERPOSED int epoll_wait(int epoll, struct epoll_event *events, int most,
                          int timeout)
{
    typeof(epoll_wait) *wait = REAL(epoll_wait, find_next);
    Sleep sleep = { .epoll = epoll };

    return is_watched(&sleep, timeout)
           ? SLEEP(&sleep, wait(epoll, events, most, timeout), true)
           : wait(epoll, events, most, timeout);
}

INTERPOSED int epoll_ctl(int epoll, int op, int fd, struct epoll_event *event)
{
    int result = REAL(epoll_ctl, find_next)(epoll, op, fd, event);

    if (result || !watched || locked) {
        return result;
    }
    take_lock();
    for (Watched *it = watched; it; it = it->next) {
        if (it->cq->channel->fd == fd) {
            it->epoll = op != EPOLL_CTL_DEL && event->events & EPOLLIN ? epoll
                                                                       : -1;
        }
    }
    drop_lock();
    return 0;
}
