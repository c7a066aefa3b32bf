/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The descriptors that bring a device's events, and which a sleep waits for
 */

#include <errno.h>
#include <linux/kcmp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "witness.h"

#define MAX_NESTING 5           /* Linux's */

typedef struct Channel {
    struct Channel *next;
    struct ibv_context *context;
    struct ibv_cq *cq;          /* NULL: it is for asynchronous events */
} Channel;

static Channel *_Atomic channels;

bool has_channels(void)
{
    return channels;
}

/* libibverbs may open a context's only when the provider has returned */
static int fd_of(const Channel *it)
{
    return it->cq ? it->cq->channel->fd : it->context->async_fd;
}

static void add(struct ibv_context *context, struct ibv_cq *cq)
{
    Channel *it = malloc(sizeof(*it));

    if (it && take_lock()) {
        *it = (Channel) { channels, context, cq };
        channels = it;
        drop_lock();
    }
}

void add_async_channel(struct ibv_context *context)
{
    add(context, NULL);
}

void add_cq(struct ibv_cq *cq)
{
    if (cq->channel) {
        add(cq->context, cq);
    }
}

static void take_out(const struct ibv_context *context, const struct ibv_cq *cq)
{
    Channel *first, **link = &first, *it;

    if (!take_lock()) {
        return;
    }
    for (first = channels; (it = *link);) {
        if (cq ? it->cq == cq : it->context == context) {
            *link = it->next;
            free(it);
        } else {
            link = &it->next;
        }
    }
    channels = first;
    drop_lock();
}

void remove_cq(struct ibv_cq *cq)
{
    take_out(NULL, cq);
}

void forget_channels(const struct ibv_context *context)
{
    if (context) {
        take_out(context, NULL);
    } else {
        channels = NULL;
    }
}

void note_process(enum rxf_note_type type, uint64_t value)
{
    if (!take_lock()) {
        return;
    }
    if (channels) {
        note(&(struct rxf_user_note) { channels->context, RXF_ABOUT_PROCESS,
                                       .type = type, .value = value });
    }
    drop_lock();
}

bool is_channel(int fd)
{
    const Channel *it;

    if (!channels || !take_lock()) {
        return false;
    }
    for (it = channels; it && fd_of(it) != fd; it = it->next) {
        continue;
    }
    drop_lock();
    return it;
}

static void await(Sleep *sleep, int fd, bool edge, int depth);

/* Linux knows best what is in it, and what EPOLLONESHOT has disabled */
static void await_members(Sleep *sleep, int epoll, bool edge, int depth)
{
    char line[200];
    unsigned events;
    FILE *file;
    int fd;

    snprintf(line, sizeof(line), "/proc/thread-self/fdinfo/%d", epoll);
    file = fopen(line, "re");
    if (!file) {
        note_process(RXF_NOTE_GAP, RXF_GAP_EPOLL);
        return;
    }
    while (fgets(line, sizeof(line), file)) {
        char *rest = strstr(line, "events:");

        if (strncmp(line, "tfd:", 4) || !rest) {
            continue;
        }
        fd = old_strtoul(line + strlen("tfd:"), NULL, 10);
        events = old_strtoul(rest + strlen("events:"), NULL, 16);
        if (events & EPOLLIN) {
            await(sleep, fd, edge || events & EPOLLET, depth + 1);
        }
    }
    fclose(file);
}

/* Returns the channel's own descriptor if @fd is a copy of one, or else -1 */
static int find_original(int fd)
{
    int last = -1, found = -1;
    pid_t pid = getpid();

    if (!take_lock()) {
        return -1;
    }
    for (const Channel *it = channels; it && found < 0; it = it->next) {
        if (fd_of(it) != last &&
            !call_linux(SYS_kcmp,
                        (long[6]) { pid, pid, KCMP_FILE, fd, fd_of(it) })) {
            found = fd_of(it);
        }
        last = fd_of(it);
    }
    drop_lock();
    return found;
}

/* Channels, epoll instances and rings are all files with no type */
static void await(Sleep *sleep, int fd, bool edge, int depth)
{
    struct Awaited *more;
    int channel = fd;

    if (!is_channel(fd)) {
        if (depth > MAX_NESTING || file_type(fd)) {
            return;
        }
        channel = find_original(fd);
    }
    if (channel < 0) {
        uring_awaited(fd);
        await_members(sleep, fd, edge, depth);
        return;
    }
    more = realloc(sleep->fds, (sleep->count + 1) * sizeof(*more));
    if (more) {
        sleep->fds = more;
        more[sleep->count++] = (struct Awaited) { channel, edge };
    }
}

void sleep_add(Sleep *sleep, int fd, bool edge)
{
    int saved = errno, state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    await(sleep, fd, edge, 0);
    pthread_setcancelstate(state, NULL);
    errno = saved;
}

static const struct Awaited *find(const Sleep *sleep, const Channel *it)
{
    for (size_t i = 0; i < sleep->count; i++) {
        if (sleep->fds[i].fd == fd_of(it)) {
            return &sleep->fds[i];
        }
    }
    return NULL;
}

/* Not by poll(), at which a thread can be cancelled with the lock */
static bool has_stale_event(const struct Awaited *awaited)
{
    struct pollfd readable = { awaited->fd, POLLIN, 0 };
    struct timespec at_once = { 0 };
    int saved = errno;
    bool stale = awaited->edge &&
                 call_linux(SYS_ppoll, (long[6]) { (long)&readable, 1,
                                                   (long)&at_once }) > 0;

    errno = saved;
    return stale;
}

/* With no other thread, none can have been left an event to act on */
static bool is_past_events(const struct Awaited *awaited)
{
    return __libc_single_threaded || has_stale_event(awaited);
}

static void tell(const Sleep *sleep, enum rxf_note_type type)
{
    const struct Awaited *awaited;
    size_t cqs = 0;

    if (!sleep->count || !take_lock()) {
        return;
    }
    for (const Channel *it = channels; it; it = it->next) {
        cqs += it->cq && find(sleep, it);
    }
    for (const Channel *it = channels; it; it = it->next) {
        awaited = it->cq ? find(sleep, it) : NULL;
        if (!awaited) {
            continue;
        }
        note(&(struct rxf_user_note) {
            it->context, RXF_ABOUT_CQ, it->cq->handle, type,
            type == RXF_NOTE_WAKE ? sleep->timed_out :
            (cqs == 1 ? RXF_SLEEP_ALONE : 0) |
            (is_past_events(awaited) ? RXF_SLEEP_PAST_EVENTS : 0),
            .stack = type == RXF_NOTE_WAKE ? NULL : sleep->stack,
        });
    }
    drop_lock();
}

void sleep_begin(Sleep *sleep, Caller caller)
{
    sleep->stack = sleep->count ? stack_at(caller.frame, caller.address) : NULL;
    tell(sleep, RXF_NOTE_SLEEP);
}

void sleep_end(void *sleep)
{
    tell(sleep, RXF_NOTE_WAKE);
    free(((Sleep *)sleep)->fds);
}

bool sleep_misses_event(const Sleep *sleep, bool report)
{
    const struct Awaited *awaited;
    const Channel *it;

    if (!sleep->count || !take_lock()) {
        return false;
    }
    for (it = channels; it; it = it->next) {
        awaited = it->cq ? NULL : find(sleep, it);
        if (awaited && has_stale_event(awaited)) {
            break;
        }
    }
    if (it && report) {
        note(&(struct rxf_user_note) { it->context, RXF_ABOUT_PROCESS,
                                       .type = RXF_NOTE_UNREAD,
                                       .stack = sleep->stack });
    }
    drop_lock();
    return it;
}
